"""Who may use the page."""

from __future__ import annotations

import hmac
import ipaddress
import re
import socket
from collections.abc import Mapping
from urllib.parse import unquote

from lowhawk.errors import LowhawkError

DEFAULT_PORT = 8642
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_SHORTEST_TOKEN = 16
_SHELL = "/", "/live.js"
"""These hold nothing of the site, and are what asks for the token."""


def listening_socket(listen: str | None, token: str | None) -> socket.socket:
    """Refuses any address but loopback without a token."""
    text = str(listen or DEFAULT_PORT).strip()
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]*?))(?:(?::|^)(\d{1,5}))?", text)
    if not match or (port := int(match[3] or DEFAULT_PORT)) > 65_535:
        raise LowhawkError(f"--listen is {text[:60]!r}. Give a port, or an address and port such as 127.0.0.1:8642.")
    host = (match[1] or match[2] or "localhost").replace("localhost", "127.0.0.1")
    if len(token or "") < _SHORTEST_TOKEN and (token or not _is_loopback(host)):
        cause = "The token is too short" if token else f"Other machines can reach {host}, so it needs a token"
        raise LowhawkError(f"{cause}. Set LOWHAWK_TOKEN to a secret of {_SHORTEST_TOKEN} characters or more.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or "").split(" (")[0]
        raise LowhawkError(f"Can't listen on {host}, port {port} ({cause}). Give another --listen.") from error


def refusal(method: str, path: str, headers: Mapping[str, str], token: str | None) -> tuple[int, str] | None:
    """The status and the reason, for a request that must not be served."""
    host = headers.get("host", "")
    # Another site's name can be made to lead to loopback, and its scripts would then count as this page's own.
    if not token and not _is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
        return 403, "Open this page as 127.0.0.1 or localhost, or set LOWHAWK_TOKEN."
    if method == "GET" and path in _SHELL:
        return None
    is_foreign = headers.get("origin", f"://{host}").partition("://")[2] != host and not token
    # A browser adds a header of our own to another site's request only with a leave that is never given.
    if (
        is_foreign
        or headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        or (method != "GET" and "x-lowhawk" not in headers)
    ):
        return 403, "Other web sites may not use this page."
    given = headers.get("authorization", "").partition(" ")[2]
    if token and not any(hmac.compare_digest(own.encode(), token.encode()) for own in (given, unquote(given))):
        return 401, "The token is missing or wrong."
    return None


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
