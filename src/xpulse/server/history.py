"""Series as users name them: by node and card, with a swapped card's history apart from its predecessor's."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.metrics import METRICS, nearest_metrics
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.store.samples.series import Series

DEFAULT_SPAN_MS = 3_600_000


@dataclass(frozen=True)
class History:
    node: Node
    series: Series
    uid: str | None = None

    @property
    def device(self) -> str | None:
        """A card's label. Its series' entity is its slot, `vendor:label`."""
        return self.series.entity.partition(":")[2] if METRICS[self.series.metric].kind == "card" else None


def check_metrics(names: Collection[str]) -> None:
    for name in names:
        if name not in METRICS:
            raise XpulseError("server.no_metric", name=name[:100], known=nearest_metrics(name))


def time_range(start_ms: int | None, end_ms: int | None) -> tuple[int, int]:
    """The last hour by default. Both ends are included."""
    end_ms = now_ms() if end_ms is None else end_ms
    start_ms = max(0, end_ms - DEFAULT_SPAN_MS) if start_ms is None else start_ms
    if not 0 <= start_ms <= end_ms <= LAST_TIME_MS:
        raise XpulseError("server.bad_parameter", name="start, end", reason=message("server.bad_range"))
    return start_ms, end_ms


def read_history(
    hub: Hub, nodes: Sequence[Node], metrics: Collection[str], start_ms: int, end_ms: int, step_ms: int = 0
) -> Iterator[History]:
    by_key = {node.key: node for node in nodes}
    for series in hub.samples.read(by_key, metrics, start_ms, end_ms + 1, step_ms):
        node = by_key[series.node]
        tenures = node.tenures.get(series.entity, [])
        if len(tenures) < 2:
            yield History(node, series, tenures[0].uid if tenures else None)
            continue
        edges = [0, *(tenure.since_ms for tenure in tenures[1:]), LAST_TIME_MS]
        for tenure, since, until in zip(tenures, edges, edges[1:], strict=False):
            if len((part := series.between(since, until)).times):
                yield History(node, part, tenure.uid)
