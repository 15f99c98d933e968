"""Where alerts go. An address may hold a password, so no message quotes one."""

from __future__ import annotations

import base64
import http.client
import json
import time
from abc import ABC, abstractmethod
from contextlib import closing
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote, unquote, urlsplit

if TYPE_CHECKING:
    from paho.mqtt.client import Client
    from paho.mqtt.reasoncodes import ReasonCode

_TIMEOUT_SECONDS = 10.0
_BUSY = 408, 429


class RefusedError(OSError):
    """The receiver is there, and won't take this one alert."""


class Receiver(ABC):
    """Raises ValueError for an address that is not of its kind."""

    EXAMPLE: ClassVar[str]
    PORTS: ClassVar[dict[str, int]]

    def __init__(self, url: str) -> None:
        self._url = parts = urlsplit(url.strip())
        if parts.scheme not in self.PORTS or not parts.hostname or parts.fragment or not url.isprintable():
            raise ValueError
        self._host, self._port = parts.hostname.encode("idna").decode(), parts.port or self.PORTS[parts.scheme]
        self._user, self._password = unquote(parts.username or ""), unquote(parts.password or "")
        self._is_secure = parts.scheme.endswith("s")

    @abstractmethod
    def send(self, id: str, body: str) -> None:
        """Return once the receiver has acknowledged it, or raise OSError."""

    def close(self) -> None:  # noqa: B027
        """Called after a failure, and when there is nothing more to send for now."""


class Webhook(Receiver):
    """It follows no redirect, which could turn the POST into a GET or hand the password to another host."""

    EXAMPLE = "https://example.org/alerts"
    PORTS: ClassVar = {"http": 80, "https": 443}

    def send(self, id: str, body: str) -> None:
        kind = http.client.HTTPSConnection if self._is_secure else http.client.HTTPConnection
        headers = {"Content-Type": "application/json", "Idempotency-Key": id, "User-Agent": "lowhawk"}
        if self._user:
            headers["Authorization"] = "Basic " + base64.b64encode(f"{self._user}:{self._password}".encode()).decode()
        target = quote((self._url.path or "/") + (f"?{self._url.query}" if self._url.query else ""), "/%?&=+:@,;!$'()*")
        try:
            with closing(kind(self._host, self._port, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request("POST", target, body.encode(), headers)
                status = connection.getresponse().status
        except http.client.HTTPException:
            raise OSError("its answer is not HTTP") from None
        if not 200 <= status < 300:
            raise (RefusedError if status <= 500 and status not in _BUSY else OSError)(f"it answers {status}")


class Mqtt(Receiver):
    """Publishes to TOPIC/CAMERA/KIND, at least once."""

    EXAMPLE = "mqtt://user:password@host/lowhawk"
    PORTS: ClassVar = {"mqtt": 1883, "mqtts": 8883}

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._topic = unquote(self._url.path).strip("/") or "lowhawk"
        if set(self._topic) & set("+#\0"):
            raise ValueError
        self._client: Client | None = None
        self._answer: ReasonCode | None = None

    def send(self, id: str, body: str) -> None:
        alert, client = json.loads(body), self._client or self._connect()
        self._answer = None
        client.publish(f"{self._topic}/{alert['camera']}/{alert['kind']}", body, qos=1)
        self._wait(client, RefusedError)

    def close(self) -> None:
        if self._client:
            self._client.disconnect()
            self._client = None

    def _connect(self) -> Client:
        from paho.mqtt.client import Client, MQTTv5
        from paho.mqtt.enums import CallbackAPIVersion

        # Only version 5 tells when the broker drops a message for want of permission.
        client = self._client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5, reconnect_on_failure=False)
        client.on_connect = client.on_publish = lambda *given: setattr(self, "_answer", given[3])
        self._answer = None
        if self._user:
            client.username_pw_set(self._user, self._password)
        if self._is_secure:
            client.tls_set()
        client.connect(self._host, self._port)
        self._wait(client, OSError)
        return client

    def _wait(self, client: Client, refusal: type[OSError]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self._answer is None:
            if (client.loop(0.2) and self._answer is None) or time.monotonic() > deadline:
                raise OSError("the broker gives no answer")
        if self._answer.is_failure:
            raise refusal(f"the broker says: {self._answer}")


RECEIVERS: dict[str, type[Receiver]] = {"webhook": Webhook, "mqtt": Mqtt}
