"""The fleet's present. Other features add to the top of its page through `hub.service(Fleet).verdicts`."""

from collections.abc import Callable, Iterable
from typing import Any

from xpulse.model.clock import now_ms
from xpulse.model.findings import SEVERITY_ORDER, Finding
from xpulse.model.metrics import METRICS
from xpulse.server.card_states import states_of
from xpulse.server.card_table import CARD_METRICS, CardTable
from xpulse.server.features.fleet.attention import needs_attention
from xpulse.server.features.fleet.survey import EXCESS, Mapper, totals_of
from xpulse.server.features.fleet.warmth import Warmth
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.hub import Chore, Hub
from xpulse.web.wording import finding_for_page, in_both

_MOST_VERDICTS = 30
_UNITS = {name: METRICS[name].unit for name in CARD_METRICS if not METRICS[name].is_bit_mask} | {EXCESS: "°C"}


class Fleet:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._cards, self._jobs, self._mapper = hub.service(CardTable), hub.service(Jobs), Mapper()
        self.warmth = Warmth(hub)
        # Each gives what is open now, with a relative link. It is called on a thread at every refresh: keep it cheap.
        self.verdicts: list[Callable[[], Iterable[tuple[Finding, str | None]]]] = []
        hub.chores.append(Chore(5, self.warmth.compare_if_due))

    def present(self, metric: str) -> dict[str, Any]:
        cards, holdings = self._cards.now(), self._jobs.holdings
        states, layout = states_of(cards), self._mapper.layout(cards, holdings)
        verdicts = [verdict for source in self.verdicts for verdict in source()]
        alerted = {one.place.node for one, _ in verdicts if one.place.node and one.place.device}
        attention = needs_attention(cards, states)
        verdicts += [(one, link) for one, link in attention if one.id != "node" or one.place.node not in alerted]
        verdicts += self.warmth.verdicts(cards, states)
        verdicts.sort(key=lambda verdict: SEVERITY_ORDER[verdict[0].severity])
        values = self.warmth.excess_of(cards) if metric == EXCESS else cards.column(metric)
        return {
            "now": now_ms(),
            "simulated": self._hub.is_simulated,
            "problems": [in_both(problem) for problem in self._hub.problems.current()],
            "verdicts": [{**finding_for_page(finding), "link": link} for finding, link in verdicts[:_MOST_VERDICTS]],
            "verdict_count": len(verdicts),
            "totals": totals_of(cards, states, layout, self._jobs.rates()),
            "metric": metric,
            "units": _UNITS,
            "nodes": {
                "names": [node.name for node in cards.nodes],
                "counts": cards.counts,
                "silent": cards.silent,
                "skews_ms": [node.latest.skew_ms if node.latest else None for node in cards.nodes],
                "claimed": {
                    node.name: claim for node in cards.nodes if (claim := node.record.claimed_name) != node.name
                },
            },
            "cards": {**layout, "states": states, "values": values.round(1)},
            "comparison": self.warmth.summary,
        }
