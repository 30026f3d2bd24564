"""Talks to VictoriaMetrics. `http.client` ignores `http_proxy`, which would capture the samples."""

import base64
import contextlib
import http.client
import re
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlencode, urlsplit

from xpulse.model.errors import XpulseError
from xpulse.store.addresses import without_secrets

TIMEOUT_S = 20
_ROUTE = re.compile(r"(/api/v1/\w+)?/*\Z")
_CLUSTER = re.compile(r"(.*)/(insert|select)/(\d+(?::\d+)?)(/prometheus)?\Z")
_INSERT_PORT, _SELECT_PORT = 8480, 8481


@dataclass(frozen=True)
class Victoria:
    """It pickles, and any thread may use it. Every failure is an XpulseError."""

    write_url: SplitResult
    read_url: SplitResult
    token: str = ""

    @staticmethod
    def at(url: str, read_url: str = "", token: str = "") -> "Victoria":
        """With no `read_url`, a cluster's is taken to be on the same host."""
        if not (token.isascii() and token.isprintable()):
            raise XpulseError("store.victoria.bad_token")
        write = _parsed(url)
        read = _parsed(read_url) if read_url else write
        if not read_url and read.port == _INSERT_PORT:
            read = read._replace(netloc=f"{read.netloc.rpartition(':')[0]}:{_SELECT_PORT}")
        return Victoria(_for_role(write, "insert"), _for_role(read, "select"), token)

    def write(self, lines: bytes) -> None:
        """The answer means that they were parsed, not that they are stored."""
        with self._post(self.write_url, "/api/v1/import", lines, "application/json", 204):
            pass

    def export(self, selector: str, start_ms: int, end_ms: int) -> Iterator[bytes]:
        """A line for each series, or for a part of one. `end_ms` is left out."""
        times = {"start": f"{max(0, start_ms) / 1000:.4f}", "end": f"{(end_ms - 0.5) / 1000:.4f}"}
        form = urlencode({"match[]": selector, **times, "deny_partial_response": 1}).encode()
        with self._post(self.read_url, "/api/v1/export", form, "application/x-www-form-urlencoded", 200) as reply:
            rest = b""
            while block := reply.read(1 << 20):
                *lines, rest = (rest + block).split(b"\n")
                yield from lines
            if rest:
                yield rest

    def not_understood(self, answer: bytes) -> XpulseError:
        return _wrong_answer(self.read_url, 200, answer)

    @contextlib.contextmanager
    def _post(
        self, url: SplitResult, route: str, body: bytes, media_type: str, expected: int
    ) -> Iterator[http.client.HTTPResponse]:
        host, shown = url.hostname or "", without_secrets(url.geturl())
        connection = (
            http.client.HTTPSConnection(host, url.port, timeout=TIMEOUT_S, context=ssl.create_default_context())
            if url.scheme == "https"
            else http.client.HTTPConnection(host, url.port, timeout=TIMEOUT_S)
        )
        try:
            target = url.path + route + (f"?{url.query}" if url.query else "")
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # a refusal does not wait for the body
                connection.request("POST", target, body, {"Content-Type": media_type, **self._credentials(url)})
            reply = connection.getresponse()
            if reply.status in (401, 403):
                raise XpulseError("store.victoria.denied", url=shown, status=reply.status)
            if reply.status != expected:
                raise _wrong_answer(url, reply.status, reply.read(1000))
            yield reply
        except TimeoutError:
            raise XpulseError("store.victoria.slow", url=shown, seconds=TIMEOUT_S) from None
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "strerror", None) or str(error)[:100] or type(error).__name__
            raise XpulseError("store.victoria.down", url=shown, reason=reason) from None
        finally:
            connection.close()

    def _credentials(self, url: SplitResult) -> dict[str, str]:
        if url.username:
            pair = f"{unquote(url.username)}:{unquote(url.password or '')}"
            return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}


def _parsed(url: str) -> SplitResult:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url):
        raise XpulseError("store.victoria.bad_url", url=without_secrets(url))
    return parts._replace(path=_ROUTE.sub("", parts.path, count=1))


def _for_role(url: SplitResult, role: str) -> SplitResult:
    found = _CLUSTER.match(url.path)
    return url._replace(path=f"{found[1]}/{role}/{found[3]}/prometheus") if found else url


def _wrong_answer(url: SplitResult, status: int, answer: bytes) -> XpulseError:
    said = " ".join(answer[:300].decode(errors="replace").split())
    key = "store.victoria.failing" if status >= 500 or status == 429 else "store.victoria.not_it"
    return XpulseError(key, url=without_secrets(url.geturl()), status=status, said=said)
