"""Who may read and write. A page in the owner's browser can reach loopback too, so that alone is no guard."""

import hmac
import ipaddress
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from .protocol import Refusal

TOKEN_VARIABLE = "CACHEMETER_TOKEN"


class Access:
    def __init__(self, token: str, host_names: Iterable[str]) -> None:
        self._token = _bytes(token)
        self._host_names = {"localhost", *filter(None, map(_host_of, host_names))}

    def check(self, method: str, headers: Mapping[str, str]) -> None:
        """Raises `Refusal`."""
        # Browsers send it with every write, and with a script's reads from elsewhere. The page does neither.
        if "Origin" in headers:
            raise Refusal(HTTPStatus.FORBIDDEN, "requests from web pages are refused")
        if method != "POST" and not self._is_our_name(headers.get("Host", "localhost")):
            raise Refusal(HTTPStatus.FORBIDDEN, "the report is not served under this name: give it with --allow-host")
        if self._token and not hmac.compare_digest(_token_in(headers.get("Authorization", "")), self._token):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "give the token as a bearer token, or as the password of any user")

    def _is_our_name(self, host: str) -> bool:
        """Another site can point its own name at this server, and would then count as the same origin."""
        name = _host_of(host)
        with suppress(ValueError):
            return bool(ipaddress.ip_address(name))
        return name in self._host_names


def _host_of(authority: str) -> str:
    with suppress(ValueError):
        return (urlsplit(f"//{authority}").hostname or "").removesuffix(".")
    return ""


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _token_in(authorization: str) -> bytes:
    scheme, _, given = authorization.strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(given).partition(b":")[2]
    return _bytes(given.strip()) if scheme.lower() == "bearer" else b""
