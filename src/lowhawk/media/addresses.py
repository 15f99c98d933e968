"""Streams and cameras, as users name them. Nothing here loads a decoder."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from lowhawk.errors import LowhawkError, without_secrets

_TCP = "tcp,tls,crypto"
_PROTOCOLS = {
    "rtsp": f"rtp,{_TCP}",
    "rtsps": f"rtp,{_TCP}",
    "http": f"http,https,httpproxy,{_TCP}",
    "https": f"http,https,httpproxy,{_TCP}",
}
_URL = re.compile(r"\s*([a-z][a-z0-9+]+)://(.*?)\s*", re.I | re.S)
_URL_MARKS = "/:?=&;%[]+,"
_HOST_FIRST = re.compile(r"[^/?#:@]*[/?]|[^/?#@]*:\d+[/?][^@]*=")
_PORT_OR_PASSWORD = re.compile(r"[^/?#@]*:\d+[/?].*@", re.S)


@dataclass(frozen=True, slots=True)
class Address:
    """What FFmpeg opens. `target` may hold a password, so only `name` is ever shown or stored."""

    name: str
    target: str = field(repr=False)
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)


def address_of(source: object) -> Address | None:
    """The stream or camera that `source` stands for, or None if it is anything else.

    A camera is a number from 0, `camera:N`, `camera:NAME` or a device such as /dev/video0.
    """
    if not isinstance(source, str | int | os.PathLike):
        return None
    text = str(source)
    if url := _URL.fullmatch(text):
        return _stream(url[1].lower(), url[2])
    if isinstance(source, str) and re.match(rf"({'|'.join(_PROTOCOLS)}):", text, re.I) and not os.path.exists(text):
        raise LowhawkError("The URL lacks its two slashes. Write it like rtsp://user:password@host/path.")
    if re.fullmatch(r"/dev/(video\d+|v4l/.+)", text):
        return Address(text, text, "video4linux2")
    if (text.isdecimal() and len(text) < 3) or text.startswith("camera:"):
        return (
            None
            if isinstance(source, str | os.PathLike) and os.path.exists(text)
            else _camera(text.removeprefix("camera:"))
        )
    return None


def _stream(scheme: str, rest: str) -> Address:
    if scheme not in _PROTOCOLS:
        kinds = ", ".join(_PROTOCOLS)
        raise LowhawkError(
            f"{scheme}:// is no kind of stream that lowhawk reads. Give {kinds}, a path or a storage URL."
        )
    if any("\ud800" <= own <= "\udfff" for own in rest):
        raise LowhawkError(f"The {scheme} URL holds bytes that are no UTF-8. Write each like %E9.")
    is_plain = _HOST_FIRST.match(rest)
    if not is_plain and _PORT_OR_PASSWORD.match(rest):
        raise LowhawkError(
            f"The {scheme} URL has digits, a / and later an @, which may be a port and path or may be a password. "
            "Write a / in a password as %2F, or an @ in a path as %40."
        )
    # People type passwords as they are. With a / or # in one, FFmpeg would take the user's name for the host.
    login, at, place = ("", "", rest) if is_plain else rest.rpartition("@")
    user, colon, password = (quote(unquote(part), ":") for part in login.partition(":"))
    options = {"protocol_whitelist": _PROTOCOLS[scheme], "rtsp_transport": "tcp", "allowed_media_types": "video"}
    name = without_secrets(f"{scheme}://{quote(place, _URL_MARKS)}")
    return Address(name, f"{scheme}://{user}{colon}{password}{at}{place}", None, options)


def _camera(which: str) -> Address:
    name = f"camera:{which}"
    if sys.platform == "darwin":
        return Address(name, f"{which}:none", "avfoundation", {"framerate": "30"})
    if sys.platform == "win32":
        if which.isdecimal():
            raise LowhawkError(
                'Windows knows cameras by name. Give one as Device Manager does, like "camera:USB Camera".'
            )
        return Address(name, f"video={which}", "dshow")
    return Address(name, f"/dev/video{which}" if which.isdecimal() else which, "video4linux2")
