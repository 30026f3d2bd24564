"""The one sentence that a node's page opens with: the worst thing that is true of it now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.findings import Finding
from xpulse.model.metrics import HARMFUL_THROTTLING
from xpulse.model.readings import Device, name_of_source
from xpulse.server.nodes import Node
from xpulse.sources.vendors import VENDOR_NAMES

HOT_C = 85
BUSY_PCT = 20
_NOTABLE_SKEW_MS = 5000


@dataclass(frozen=True)
class Headline:
    tone: str
    title: Message
    detail: Message | None = None
    next_action: Message | None = None


def headline_of(node: Node, of_paths: Sequence[Finding] = ()) -> Headline:
    """`of_paths` are the troubles of its links and mounts."""
    return next(_headlines(node, node.devices(), of_paths))


def warnings_of(node: Node) -> Iterator[Message]:
    """About the watching, not the cards."""
    if node.name != node.record.claimed_name:
        yield message("node.warning.same_name", claimed=node.record.claimed_name, name=node.name)
    if node.latest and abs(node.latest.skew_ms) >= _NOTABLE_SKEW_MS:
        side = "ahead" if node.latest.skew_ms > 0 else "behind"
        yield message(f"node.warning.clock_{side}", seconds=abs(node.latest.skew_ms) / 1000)
    if dropped := node.inventory.facts.get("dropped_reports"):
        yield message("node.warning.dropped", count=dropped)


def _told(finding: Finding) -> Headline:
    return Headline(finding.severity, finding.part("title"), finding.part("evidence"), finding.part("advice"))


def _headlines(node: Node, cards: list[Device], of_paths: Sequence[Finding]) -> Iterator[Headline]:
    def say(tone: str, name: str, which: list[Device], **params: object) -> Headline:
        key, labels = f"node.headline.{name}", [card.label for card in which]
        title = f"{key}.title" if len(which) < 2 else f"{key}.title_many"
        parts = (
            message(part, cards=labels, node=node.name, **params) for part in (title, f"{key}.detail", f"{key}.next")
        )
        return Headline(tone, *parts)

    if not node.record.agent:
        yield say("neutral", "unwatched", [])
    if node.is_silent and node.is_out_of_sight:
        yield say("neutral", "out_of_sight", [])
    if node.is_silent:
        minutes = max(0, now_ms() - node.record.last_seen_ms) / 60_000
        yield (
            say("critical", "silent", [], minutes=minutes)
            if node.latest or minutes > 2
            else say("neutral", "waiting", [])
        )
    if lost := [card for card in cards if card.health == "lost"]:
        yield say("critical", "lost", lost)
    yield from (_told(finding) for finding in of_paths if finding.severity == "critical")
    if sick := [card for card in cards if card.health in ("critical", "alarm")] or [
        card for card in cards if card.health == "warning"
    ]:
        codes = sorted({" ".join(filter(None, (f.code, f.description))) for card in sick for f in card.fault_codes})
        yield say("warning" if sick[0].health == "warning" else "critical", "sick", sick, codes=codes or None)
    for source in node.inventory.sources:
        if source.source in VENDOR_NAMES and source.state not in ("ok", "absent", "partial"):
            title = message("node.headline.blind.title", source=name_of_source(source.source))
            yield Headline("warning", title, source.detail, source.remedy)
    if hot := [card for card in cards if _hottest(card) >= HOT_C]:
        yield say("warning", "hot", hot, highest=max(map(_hottest, hot)), limit=HOT_C)
    if slowed := [card for card in cards if int(card.metrics.get("throttle_reasons", 0)) & HARMFUL_THROTTLING]:
        yield say("warning", "throttled", slowed)
    yield from map(_told, of_paths)
    if not cards:
        looked = [one.detail for one in node.inventory.sources if one.source in VENDOR_NAMES and one.detail]
        yield say("info", "no_cards", [], looked=looked) if looked else say("neutral", "waiting", [])
    if unknown := [card for card in cards if card.health != "ok"]:
        yield say("neutral", "unknown", unknown)
    healthy = "node.headline.healthy.title" if len(cards) == 1 else "node.headline.healthy.title_many"
    yield Headline("ok", message(healthy, count=len(cards), node=node.name))


def _hottest(card: Device) -> float:
    return max(card.metrics.get("temperature_c", 0), card.metrics.get("memory_temperature_c", 0))
