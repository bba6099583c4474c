"""Keeping everyone but the user's own page away from the server."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

from werkzeug.wrappers import Request, Response

ADDRESS = "127.0.0.1"
MOST_REQUEST_BYTES = 2 << 20
# With any port, since an SSH tunnel may use another.
_OWN_HOSTS = ADDRESS, "localhost", "[::1]"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Passes on only the requests whose path starts with `/TOKEN/`, and that no other site made.

    A browser's command line can be read by the machine's other users, so the browser that tmseg
    opens gets a `ticket` instead, which leads to the token once.
    """

    def __init__(self, application: Callable[..., Iterable[bytes]]) -> None:
        self._application = application
        self.token, self.ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._unused = [self.ticket]

    def __call__(self, environ: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        host, origin = environ.get("HTTP_HOST", ""), environ.get("HTTP_ORIGIN")
        name, _, port = host.rpartition(":")
        is_own = (name if port.isdecimal() else host) in _OWN_HOSTS
        given, slash, rest = Request(environ).path[1:].partition("/")
        answer = Response("Open the address that tmseg paint printed.", 403, HEADERS)
        if is_own and origin in (None, f"http://{host}"):
            is_token = secrets.compare_digest(given.encode(), self.token.encode())
            if is_token and slash:
                inner = {"SCRIPT_NAME": f"/{given}", "PATH_INFO": f"/{rest}"}
                return self._application(environ | inner, respond)
            is_ticket = secrets.compare_digest(given.encode(), self.ticket.encode())
            if is_token or (is_ticket and self._unused and self._unused.pop()):
                answer = Response("", 303, HEADERS | {"Location": f"/{self.token}/"})
        return answer(environ, respond)
