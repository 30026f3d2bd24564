"""The agent's line to its server. `http.client` is small, and ignores `http_proxy`, which would capture it."""

import http.client
import ssl
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import urlsplit

import msgspec

from xpulse.agent.identity import Identity
from xpulse.formats import wire
from xpulse.model.catalogue import Message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError

_MAX_REPLY_BYTES = 8 << 20


@dataclass(frozen=True)
class ServerAddress:
    url: str
    token: str
    own_certificate: str = ""  # a server in the same command is known by its certificate, whatever name that bears

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not self.url.isascii() or not self.url.isprintable() or " " in self.url:
            raise XpulseError("agent.bad_url", url=self.url)


class _Refusal(msgspec.Struct):
    error: str
    params: dict[str, Any] = {}


class Connection:
    """For one thread at a time. Every failure is an XpulseError."""

    def __init__(self, address: ServerAddress, identity: Identity, timeout_s: float = 10) -> None:
        parts = urlsplit(address.url)
        host, port = parts.hostname or "", parts.port
        self._http = (
            http.client.HTTPSConnection(host, port, timeout=timeout_s, context=_trust(address))
            if parts.scheme == "https"
            else http.client.HTTPConnection(host, port, timeout=timeout_s)
        )
        self._prefix = parts.path.rstrip("/")
        self._address = address
        self._identity = identity
        self._inventory_sent = b""

    def report(
        self, reports: Sequence[wire.Report], layouts: Iterable[bytes], inventory: bytes | None = None
    ) -> list[wire.Parcel]:
        """Returns the server's orders, once it has stored the reports. Without `inventory` they are backlog."""
        changed = [inventory] if inventory and inventory != self._inventory_sent else []
        reply = self._exchange(reports, inventory, changed)
        if reply.unknown:
            reply = self._exchange(reports, inventory, [*layouts, inventory] if inventory else list(layouts))
        if reply.unknown:
            raise XpulseError("ingest.malformed", reason="a layout is missing")
        self._inventory_sent = inventory or self._inventory_sent
        return reply.orders

    def post(self, path: str, body: bytes | IO[bytes], headers: Mapping[str, str]) -> bytes:
        """A file needs a Content-Length among `headers`."""
        try:
            status, content = self._request(path, body, {**headers, "Authorization": f"Bearer {self._address.token}"})
        except ssl.SSLCertVerificationError as error:
            self._http.close()
            raise XpulseError("agent.untrusted", url=self._address.url, reason=error.verify_message) from None
        except (OSError, http.client.HTTPException) as error:
            self._http.close()
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise XpulseError("agent.unreachable", url=self._address.url, reason=reason) from None
        if status >= 300:
            self._http.close()
            refusal = _refusal_in(content)
            if refusal is None:
                raise XpulseError("agent.not_xpulse", url=self._address.url, status=status)
            raise XpulseError(refusal.key, **refusal.params)
        return content

    def close(self) -> None:
        self._http.close()

    def _request(self, path: str, body: bytes | IO[bytes], headers: dict[str, str]) -> tuple[int, bytes]:
        was_open = self._http.sock is not None
        try:
            self._http.request("POST", self._prefix + path, body, headers)
            response = self._http.getresponse()
            return response.status, response.read(_MAX_REPLY_BYTES)
        except ConnectionError:
            if not was_open or not isinstance(body, bytes):
                raise
        self._http.close()  # the server, or a proxy, had closed it while it was idle
        return self._request(path, body, headers)

    def _exchange(
        self, reports: Sequence[wire.Report], inventory: bytes | None, definitions: list[bytes]
    ) -> wire.Reply:
        envelope = wire.Envelope(
            wire.VERSION,
            self._identity.agent,
            self._identity.node,
            self._identity.boot,
            now_ms(),
            list(reports),
            wire.digest_of(inventory) if inventory else None,
            definitions,
        )
        content = self.post(wire.REPORT_PATH, wire.encode(envelope), {"Content-Type": wire.MEDIA_TYPE})
        try:
            return wire.decode(content, wire.Reply)
        except XpulseError:
            raise XpulseError("agent.not_xpulse", url=self._address.url, status=200) from None


def _trust(address: ServerAddress) -> ssl.SSLContext:
    """The system's authorities, or those in SSL_CERT_FILE."""
    context = ssl.create_default_context(cafile=address.own_certificate or None)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.check_hostname = not address.own_certificate
    return context


def _refusal_in(content: bytes) -> Message | None:
    try:
        refusal = msgspec.json.decode(content, type=_Refusal)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    return Message(refusal.error, refusal.params)
