"""What a request's engine and cards were doing while it ran."""

from collections.abc import Sequence

import msgspec
import numpy as np
from sqlalchemy import bindparam, select, update

from xpulse.model.clock import now_ms
from xpulse.model.metrics import THROTTLE_BITS
from xpulse.server.hub import Hub
from xpulse.serving.causes import Circumstances
from xpulse.serving.requests import Request
from xpulse.store.records.requests import requests
from xpulse.store.samples.series import WINDOW_MS, Series, Values

_PEAKS = ("kv_cache_pct", "preemptions_per_s", "requests_waiting", "requests_running")
_HARMFUL = sum(THROTTLE_BITS.values()) - THROTTLE_BITS["power_cap"]  # a busy card is meant to run at its cap
_PER_ROUND = 1000


def circumstances_of(hub: Hub, wanted: Sequence[Request]) -> list[Circumstances]:
    """Requests of one node and time share one read of the store."""
    groups: dict[tuple[str, int], list[int]] = {}
    for at, request in enumerate(wanted):
        if request.where.node:
            groups.setdefault((request.where.node, request.end_ms // WINDOW_MS), []).append(at)
    found = [Circumstances()] * len(wanted)
    lag_ms = round(1000 * (hub.settings.serving.scrape_s + hub.settings.agent.interval_s))
    for (node, _), own in groups.items():
        start_ms, end_ms = min(wanted[at].start_ms for at in own), max(wanted[at].end_ms for at in own)
        read = hub.samples.read([node], [*_PEAKS, "throttle_reasons"], max(0, start_ms - lag_ms), end_ms + lag_ms)
        series = {(one.metric, one.entity): one for one in read}
        for at in own:
            found[at] = _during(wanted[at], series, lag_ms)
    return found


def keep_circumstances(hub: Hub) -> None:
    """Samples expire sooner than slow requests do."""
    if not hub.peers.is_lead:
        return
    due = select(requests.c.record).where(requests.c.due_ms <= now_ms()).order_by(requests.c.due_ms).limit(_PER_ROUND)
    with hub.records.reading() as connection:
        waiting = [msgspec.msgpack.decode(record, type=Request) for record in connection.scalars(due)]
    rows = [
        {"own": request.id, "due_ms": None, "circumstances": msgspec.msgpack.encode(around)}
        for request, around in zip(waiting, circumstances_of(hub, waiting), strict=True)
    ]
    if rows:
        with hub.records.writing("requests") as connection:
            connection.execute(update(requests).where(requests.c.id == bindparam("own")), rows)


def _during(request: Request, series: dict[tuple[str, str], Series], lag_ms: int) -> Circumstances:
    def readings(metric: str, entity: str | None) -> Values:
        """Those inside it, and the next, which tells of its last moments."""
        if (one := series.get((metric, entity or ""))) is None:
            return np.empty(0)
        first, last = one.times.searchsorted([request.start_ms, request.end_ms])
        last += last < len(one.times) and one.times[last] - request.end_ms <= lag_ms
        return one.highs[first:last]

    peaks = [float(values.max()) if len(values := readings(name, request.where.engine)) else None for name in _PEAKS]
    masks = {slot: readings("throttle_reasons", slot).astype(int) & _HARMFUL for slot in request.where.slots}
    shares = {slot: float((mask > 0).mean()) for slot, mask in masks.items() if len(mask)}
    worst = max(shares, key=lambda slot: shares[slot], default=None)
    bits = int(np.bitwise_or.reduce(masks[worst])) if worst else 0
    reasons = tuple(name for name, bit in THROTTLE_BITS.items() if bits & bit)
    cache, preemptions, waiting, running = peaks
    return Circumstances(
        cache, preemptions, waiting, running, shares.get(worst or ""), worst if bits else None, reasons
    )
