"""Who may use the server: its keys, the names that it answers to, and the pages that may send it requests."""

import hmac
import ipaddress
import socket
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from seq2seq.data.lines import read_lines
from seq2seq.errors import InputError
from seq2seq.serving.errors import RequestError


class Access:
    def __init__(self, host: str, allowed_hosts: Iterable[str], key_file: Path | None) -> None:
        self.is_loopback = host.lower() == "localhost" or bool((address := _address(host)) and address.is_loopback)
        self._given_names = {_name_in(f"//{name}") or name.lower() for name in allowed_hosts}
        self._names = {"localhost", *self._given_names}
        if not self.is_loopback:
            self._names |= {host.lower(), socket.gethostname().lower()}
        self._keys = _read_keys(key_file) if key_file else []

    @property
    def needs_key(self) -> bool:
        return bool(self._keys)

    def check_key(self, key: str | None) -> None:
        if self._keys and not any(hmac.compare_digest((key or "").encode(), known) for known in self._keys):
            raise RequestError("The api_key is missing or wrong.", HTTPStatus.FORBIDDEN)

    def check_host(self, headers: Mapping[str, str]) -> None:
        """Refuse a foreign name, which another site could point at this machine to pass for our own page.

        An address cannot be pointed anywhere, so any will do if the server is open to the network.
        """
        name = _name_in("//" + headers.get("Host", "localhost"))
        address = _address(name)
        if not (name in self._names or (address and (address.is_loopback or not self.is_loopback))):
            raise RequestError("The server does not answer to this host name. See --allow-host.", HTTPStatus.FORBIDDEN)

    def check_origin(self, headers: Mapping[str, str]) -> None:
        """Refuse a request that a browser has sent for a page of another site. Other programs send no such headers."""
        origin = headers.get("Origin")  # A Referer says nothing, since Weblate sends its own site as one.
        is_own = origin is None or origin.lower().split("/")[2:3] == [headers.get("Host", "").lower()]
        # A proxy in front of the server may have replaced the Host.
        is_own = is_own or _name_in(origin or "") in self._given_names
        if not is_own or headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise RequestError("Pages of other sites may not use this server.", HTTPStatus.FORBIDDEN)


def _name_in(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else (parts.hostname or "").removesuffix(".")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _read_keys(path: Path) -> list[bytes]:
    keys = [line.strip().encode() for line in read_lines(path, "utf-8") if line.strip()]
    if not keys:
        raise InputError(f"--api-key-file {path} is empty. Write a key on each line.")
    return keys
