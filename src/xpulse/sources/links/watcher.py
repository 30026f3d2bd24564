"""Every link of the node, whoever looked at it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from xpulse.model.links import Link, LinkLook
from xpulse.model.metrics import ENTITY_CAPS
from xpulse.model.readings import Device, Measurement
from xpulse.sources.links.memory import LinkMemory
from xpulse.sources.links.tracking import TrackedLink

STALE_AFTER_S = 300.0
_BUSY_PCT = 20
_HOST_TOTALS = {"rdma_link_downed": "link_downed", "rdma_symbol_errors": "symbol_error"}


class LinkWatcher:
    def __init__(self, state_folder: Path | None = None) -> None:
        self._memory = LinkMemory(state_folder)
        self._not_yet_seen = dict(self._memory.links)
        self._links: dict[str, TrackedLink] = {}
        self._fresh: set[str] = set()
        self._from_driver: dict[str, LinkLook] = {}

    def take_from_driver(self, looks: Iterable[LinkLook]) -> None:
        """A driver knows only some counters of a PCIe link. They join the next look from sysfs."""
        for look in looks:
            if look.kind == "pcie":
                self._from_driver[look.name] = look
            else:
                self._take(look)

    def take_from_sysfs(self, looks: Sequence[LinkLook], cards: Sequence[Device], now_s: float) -> None:
        busy = {card.slot for card in cards if card.metrics.get("utilization_pct", 0) >= _BUSY_PCT}
        for look in looks:
            part, known = self._from_driver.get(look.name), self._links.get(look.name)
            if part is None or now_s - part.at_s > STALE_AFTER_S / 2:
                self._take(look, look.card in busy)
            elif known is None or part.at_s != known.look.at_s:
                whole = replace(look, at_s=part.at_s, counters={**look.counters, **part.counters})
                self._take(whole, look.card in busy)
        # An adapter that crashes takes its ports out of sysfs.
        for name, earlier in list(self._not_yet_seen.items()):
            if earlier.card is None:
                self._take(LinkLook(name, earlier.kind, now_s, is_up=False))
        for name in self._links.keys() - {look.name for look in looks}:
            if (last := self._links[name].look).card is None:
                if self._links[name].is_used:
                    self._take(LinkLook(name, last.kind, now_s, is_up=False))
                else:
                    del self._links[name]
        in_use = {name: kept for name, link in self._links.items() if (kept := link.worth_remembering())}
        self._memory.keep(self._not_yet_seen | in_use)

    def measurements(self, now_s: float) -> list[Measurement]:
        """The ports in use, then the host's totals. What was given before is marked as repeated."""
        fresh, self._fresh = self._fresh, set()
        used = self._current(now_s, only_used=True)
        found = [
            Measurement("port", name, link.metrics, frozenset(() if name in fresh else link.metrics))
            for name, link in used.items()
        ]
        ports = {name: link for name, link in self._links.items() if link.look.kind in ("infiniband", "roce")}
        totals: dict[str, float] = {
            metric: sum(link.totals[counter] for link in ports.values())
            for metric, counter in _HOST_TOTALS.items()
            if any(counter in link.totals for link in ports.values())
        }
        return [*found, Measurement("host", "", totals, frozenset(totals if fresh.isdisjoint(ports) else ()))]

    def states(self, now_s: float, cards: Sequence[Device], users: Mapping[str, Iterable[int]]) -> tuple[Link, ...]:
        """`users` gives the workers that have each RDMA device open. A card's links are its processes'."""
        current = self._current(now_s, only_used=False)
        on_card = {card.slot: [process.pid for process in card.processes] for card in cards}
        usual = {kind: _usual_lanes([one.look for one in current.values()], kind) for kind in ("nvlink", "hccs")}
        return tuple(
            link.state(
                tuple(sorted(on_card.get(link.look.card or "") or users.get(name.partition("/")[0], ()))),
                usual.get(link.look.kind),
            )
            for name, link in current.items()
        )

    def _current(self, now_s: float, *, only_used: bool) -> dict[str, TrackedLink]:
        return {
            name: link
            for name, link in self._links.items()
            if now_s - link.look.at_s < STALE_AFTER_S and (link.is_used or not only_used)
        }

    def _take(self, look: LinkLook, is_card_busy: bool = False) -> None:
        if look.name in self._links or len(self._links) < ENTITY_CAPS["port"]:
            earlier = self._not_yet_seen.pop(look.name, None)
            link = self._links[look.name] = self._links.get(look.name) or TrackedLink(look, earlier)
            link.take(look, is_card_busy=is_card_busy)
            self._fresh.add(look.name)


def _usual_lanes(looks: Sequence[LinkLook], kind: str) -> int | None:
    counts = Counter(look.lanes for look in looks if look.kind == kind and look.lanes)
    return next((lanes for lanes, count in counts.items() if count >= 0.75 * counts.total() >= 3), None)
