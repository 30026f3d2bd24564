"""Sends acknowledged samples on within seconds, so that other servers and PromQL see them. Sealing confirms them."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store.addresses import without_secrets
from xpulse.store.samples.blocks import Block, lacking, merge
from xpulse.store.samples.heads import Heads
from xpulse.store.samples.recent import RecentSamples
from xpulse.store.samples.series import DAY_MS, Row
from xpulse.store.samples.victoria.client import TIMEOUT_S, Victoria
from xpulse.store.samples.victoria.series import bodies, fetch, send

SUBJECT = "victoria"
_LEAST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 10.0
_PAUSE_S_PER_NODE = 0.01  # a series costs far more to send than a sample does
_SHOWN_WITHIN_S = 4
_UNSAFE_S = 30  # what a killed engine may lose
_PROBE_EVERY_S, _PROBE_WITHIN_S = 5, 30
_REPAIR_SHARE = 0.2  # of the time
Spans = dict[str, tuple[int, int]]  # by node, its first and last time


class Forwarder:
    """Any thread may `add`. Samples that the engine may hold already go only after a look, so none is there twice."""

    def __init__(
        self, engine: Victoria, heads: Heads, names: Callable[[], Mapping[str, str]], server: str, problems: Problems
    ) -> None:
        self._engine, self._heads, self._names, self._server, self._problems = engine, heads, names, server, problems
        self._lock, self._round = threading.Lock(), threading.Lock()
        self._fresh = RecentSamples()
        self._fresh_spans: Spans = {}
        self._newest: dict[str, int] = {}  # by node, a time that nothing stored is after
        self._doubts: Spans = {}
        self._sent: deque[tuple[float, Spans]] = deque()
        self._pause_s = _LEAST_PAUSE_S
        self._probed_at = -float(_PROBE_EVERY_S)
        self._unseen: deque[tuple[float, int]] = deque(maxlen=100)  # probes: when each was sent, and its time
        self.failure: XpulseError | None = None
        self.proven_at: float | None = None  # when a probe last came back
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="forwarder", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(timeout=3)

    def add(self, rows: Sequence[Row]) -> None:
        with self._lock:
            for row in rows:
                newest = self._newest.get(row.node)
                if is_new := newest is not None and row.time_ms > newest:
                    self._newest[row.node] = row.time_ms
                    self._fresh.add([row])
                _widen(self._fresh_spans if is_new else self._doubts, {row.node: (row.time_ms, row.time_ms)})

    def forward(self) -> None:
        with self._round:
            try:
                self._send_fresh()
                self._probe()
                self._repair()
            except XpulseError as error:
                self.failure = error
                self._problems.report(SUBJECT, error.message)
                with self._lock:
                    while self._sent:
                        _widen(self._doubts, self._sent.pop()[1])
            else:
                self.failure = None
                self._problems.clear(SUBJECT)

    def _run(self) -> None:
        while True:
            self.forward()
            if self._stop.is_set():
                return
            self._stop.wait(self._pause_s)

    def _send_fresh(self) -> None:
        with self._lock:
            fresh, spans, self._fresh, self._fresh_spans = self._fresh, self._fresh_spans, RecentSamples(), {}
        began = time.monotonic()
        while self._sent and self._sent[0][0] < began - _UNSAFE_S:
            self._sent.popleft()
        self._sent.append((began, spans))
        self._pause_s = _pause_s(len(self._newest))
        for body in bodies(((node, block) for node in spans for block in fresh.blocks(node)), self._names()):
            if time.monotonic() - began > TIMEOUT_S:  # sealing counts on nothing of a head being sent much later
                raise XpulseError("store.victoria.slow", url=self._shown(), seconds=TIMEOUT_S)
            self._engine.write(body)

    def _probe(self) -> None:
        """A write address and a read address can both answer, and still belong to different stores."""
        if (now := time.monotonic()) - self._probed_at < _PROBE_EVERY_S and not self.failure:
            return
        self._probed_at, unseen, labels = now, list(self._unseen), {"server": self._server}
        self._unseen.clear()  # unless both addresses answer, waiting for one proves nothing
        probe = {"metric": {"__name__": "xpulse_server_up", **labels}, "values": [1], "timestamps": [now_ms()]}
        self._engine.write(msgspec.json.encode(probe) + b"\n")
        since_ms = min([now_ms(), *(time_ms for _, time_ms in unseen)])
        for line in self._engine.export(f'xpulse_server_up{{server="{self._server}"}}', since_ms, now_ms() + DAY_MS):
            if not line.startswith(b'{"metric"'):
                raise self._engine.not_understood(line)
            self.proven_at, unseen = now, []
        self._unseen += [*unseen[:1], (now, now_ms())]
        if now - self._unseen[0][0] > _PROBE_WITHIN_S:
            read_url = without_secrets(self._engine.read_url.geturl())
            raise XpulseError("store.victoria.not_seen", url=self._shown(), read_url=read_url)

    def _repair(self) -> None:
        """Only the present head. The others are left to sealing, which must know when they were last sent."""
        deadline = time.monotonic() + _REPAIR_SHARE * self._pause_s
        while self._doubts and time.monotonic() < deadline:
            with self._lock:
                taken = {node: self._doubts.pop(node) for node in list(self._doubts)[:20]}
            self._sent.append((time.monotonic(), taken))
            is_first = any(node not in self._newest for node in taken)
            start_ms, end_ms = min(span[0] for span in taken.values()), max(span[1] for span in taken.values())
            held = fetch(self._engine, taken, None, start_ms, end_ms + (2 * DAY_MS if is_first else 1))
            gaps = [gap for node, span in taken.items() for gap in self._gaps(node, span, held.get(node, []))]
            send(self._engine, gaps, self._names())

    def _gaps(self, node: str, span: tuple[int, int], held: list[Block]) -> Iterator[tuple[str, Block]]:
        current, own = self._heads.current, [block for head in self._heads.all for block in head.samples.blocks(node)]
        with self._lock:
            newest = max([span[1], self._doubts.get(node, span)[1], *(int(block.times.max()) for block in held)])
            self._newest[node] = max(newest, self._newest.get(node, 0))
        if current and (times := [block.times for block in current.samples.blocks(node)]):
            first_ms, last_ms = (
                max(span[0], min(one.min() for one in times)),
                min(span[1], max(one.max() for one in times)),
            )
            inside = [block.where((block.times >= first_ms) & (block.times <= last_ms)) for block in own]
            if inside := [block for block in inside if len(block.times)]:
                yield node, lacking(merge(inside), held)

    def _shown(self) -> str:
        return without_secrets(self._engine.write_url.geturl())


def lag_s(nodes: int) -> float:
    """From the acknowledgement of a sample until other servers can read it."""
    return _pause_s(nodes) + _SHOWN_WITHIN_S


def _pause_s(nodes: int) -> float:
    return min(_LONGEST_PAUSE_S, max(_LEAST_PAUSE_S, _PAUSE_S_PER_NODE * nodes))


def _widen(spans: Spans, more: Spans) -> None:
    for node, (first_ms, last_ms) in more.items():
        known = spans.get(node, (first_ms, last_ms))
        spans[node] = (min(known[0], first_ms), max(known[1], last_ms))
