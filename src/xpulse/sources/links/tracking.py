"""One link over time: its rates, whether it is in use, and what has changed for the worse."""

from collections import Counter, deque
from collections.abc import Iterator

from xpulse.model.clock import now_ms
from xpulse.model.links import Link, LinkLook, Role, Trouble
from xpulse.sources.counters import growth
from xpulse.sources.host.rates import MIB
from xpulse.sources.links.memory import KnownLink

# A port that only answers the subnet manager or LLDP moves a few hundred bytes a second.
_USED_MIB_S = 0.1
_USED_BYTES = 1 << 30
_RECENT_S = 600.0
_FLAPS_WITHIN_S = 3600.0
_MANY_FLAPS = 3
_FORGIVEN_AFTER_S = 86_400.0  # a link that stays down or slow for a day is how the node is now cabled
_MANY_ERRORS = 20  # InfiniBand's bit error rate allows 120 symbol errors an hour
_BURST_OF_ERRORS = 1000
_RATES: dict[Role, tuple[str, float]] = {
    "sent": ("link_send_mib_s", 1 / MIB),
    "received": ("link_receive_mib_s", 1 / MIB),
    "errors": ("link_errors_per_min", 60),
    "retries": ("link_retries_per_min", 60),
    "congestion": ("link_congestion_per_s", 1),
}


class TrackedLink:
    def __init__(self, look: LinkLook, known: KnownLink | None = None) -> None:
        """`known` is what an earlier run of the agent knew of it."""
        self.look = look
        self.metrics: dict[str, float] = {}
        self.totals: Counter[str] = Counter()  # what each counter grew by while the link was in use
        self._best_speed, self._best_lanes = 0.0, 0
        self._up_at = self._at_best_at = self._busy_at = float("-inf")
        self._is_narrow = False
        self._events: deque[tuple[float, Role, str, int]] = deque(maxlen=1000)
        self.is_used = sum(look.counters[key] for key in look.counters if key[0] in ("sent", "received")) >= _USED_BYTES
        self._down_since_ms: int | None = None
        if known:
            self.is_used, self._down_since_ms = True, known.down_since_ms
            self._best_speed, self._at_best_at = known.best_speed_gbps, look.at_s
            down_ms = 0 if known.down_since_ms is None else max(now_ms() - known.down_since_ms, 0)
            self._up_at = look.at_s - down_ms / 1000

    def take(self, look: LinkLook, *, is_card_busy: bool = False) -> None:
        before, self.look = self.look, look
        span_s = look.at_s - before.at_s
        grown = growth(before.counters, look.counters) if span_s > 0 else {}
        self.metrics = {}
        blind = {role for role, name in look.counters if name in look.stuck}  # there, silence is not a zero
        for (role, _), amount in grown.items():
            # Any growth of errors is news, but the last stretch before a data counter stuck is not a rate.
            if role in _RATES and (role not in blind or (amount and role not in ("sent", "received"))):
                metric, factor = _RATES[role]
                self.metrics[metric] = self.metrics.get(metric, 0) + amount * factor / span_s
        if self.metrics.get("link_send_mib_s", 0) + self.metrics.get("link_receive_mib_s", 0) >= _USED_MIB_S:
            self._busy_at = look.at_s
        is_between_cards = look.kind in ("nvlink", "hccs", "pcie")
        self.is_used |= self._busy_at == look.at_s or (is_between_cards and bool(look.is_up))
        if look.is_up is False or look.speed_gbps is not None:
            self.metrics["link_speed_gbps"] = 0 if look.is_up is False else look.speed_gbps or 0
        if look.is_up:
            self._note_training(look, is_card_busy)
            self._down_since_ms = None
        elif look.is_up is False:
            self._down_since_ms = self._down_since_ms or now_ms()
        if self.is_used:
            self._note_events(before, grown)

    def state(self, pids: tuple[int, ...], usual_lanes: int | None) -> Link:
        """`usual_lanes` is what most links of its kind have on this node."""
        look = self.look
        most = max(look.most_lanes or 0, usual_lanes or 0, self._best_lanes) or None
        troubles = tuple(self._troubles(most)) if self.is_used else ()
        return Link(
            look.name, look.kind, look.card, self.is_used, look.is_up, look.lanes, most, look.stuck, pids, troubles
        )

    def worth_remembering(self) -> KnownLink | None:
        """Not a card's PCIe link: the card's own loss is told, and its speed follows its load."""
        look = self.look
        if not self.is_used or look.kind == "pcie" or look.at_s - self._up_at >= _FORGIVEN_AFTER_S:
            return None
        return KnownLink(look.kind, look.card, self._best_speed, self._down_since_ms)

    def _note_training(self, look: LinkLook, is_card_busy: bool) -> None:
        self._up_at = look.at_s
        speed = look.speed_gbps or 0
        if speed >= self._best_speed or look.at_s - self._at_best_at > _FORGIVEN_AFTER_S:
            self._best_speed, self._at_best_at = speed, look.at_s
        self._best_lanes = max(self._best_lanes, look.lanes or 0)
        # An idle card may narrow its PCIe link to save power, so only a busy one's width counts.
        self._is_narrow = (look.lanes or 0) < (look.most_lanes or 0) and (is_card_busy or self._is_narrow)

    def _note_events(self, before: LinkLook, grown: dict[tuple[Role, str], int]) -> None:
        look = self.look
        counts_downs = any(role == "downs" and name not in look.stuck for role, name in grown)
        if before.is_up and look.is_up is False and not counts_downs:
            grown = grown | {("downs", "link_downed"): 1}
        for (role, name), amount in grown.items():
            if role in ("errors", "downs"):
                self.totals[name] += amount
                if amount:
                    self._events.append((look.at_s, role, name, amount))

    def _troubles(self, most_lanes: int | None) -> Iterator[Trouble]:
        look = self.look
        if look.is_up is False:
            if look.at_s - self._up_at < _FORGIVEN_AFTER_S:
                yield Trouble("link-down", self._up_at - self._busy_at < _RECENT_S)
            return
        if downs := sum(count for _, _, count in self._since(_FLAPS_WITHIN_S, "downs")):
            yield Trouble("link-flapping", downs >= _MANY_FLAPS, {"count": downs})
        if self._is_narrow if look.kind == "pcie" else look.lanes and look.lanes < (most_lanes or 0):
            which = "link-narrow" if look.card else "adapter-narrow"
            yield Trouble(which, params={"lanes": look.lanes, "most": most_lanes})
        elif look.kind != "pcie" and look.speed_gbps and look.speed_gbps < self._best_speed:
            yield Trouble("link-slow", params={"speed": look.speed_gbps, "best": self._best_speed})
        errors = self._since(_RECENT_S, "errors")
        count, readings = sum(count for _, _, count in errors), len({at for at, _, _ in errors})
        # Plugging a cable in leaves one burst of errors, which the flap already tells of.
        if (count >= _MANY_ERRORS and readings > 1) or (count >= _BURST_OF_ERRORS and not downs):
            names = ", ".join(sorted({name for _, name, _ in errors}))
            yield Trouble("link-errors", params={"count": count, "counters": names})

    def _since(self, span_s: float, wanted: Role) -> list[tuple[float, str, int]]:
        start = self.look.at_s - span_s
        return [(at, name, count) for at, role, name, count in self._events if role == wanted and at > start]
