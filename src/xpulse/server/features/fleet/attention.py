"""What the fleet's page opens with: faulty cards, silent nodes, wrong clocks and names claimed twice."""

from collections.abc import Iterator
from urllib.parse import urlencode

import numpy as np

from xpulse.model.catalogue import message
from xpulse.model.findings import Finding, Place, Severity
from xpulse.server.card_states import FAULTY, SILENT, States
from xpulse.server.card_table import Cards
from xpulse.server.features.node.headline import headline_of
from xpulse.server.nodes import Node

NOTABLE_SKEW_MS = 5000
_MOST_NAMED = 8


def node_link(node: str, device: str | None = None) -> str:
    return f"node?{urlencode({'node': node, 'card': device} if device else {'node': node})}"


def needs_attention(cards: Cards, states: States) -> Iterator[tuple[Finding, str | None]]:
    unheard = [node for node, is_silent in zip(cards.nodes, cards.silent, strict=True) if is_silent]
    if silent := [node for node in unheard if not node.is_out_of_sight]:
        yield _about(silent, "silent", "critical", "fleet?state=silent")
    if hidden := [node.name for node in unheard if node.is_out_of_sight]:
        key, named = "node.headline.out_of_sight", [*hidden[:_MOST_NAMED], *["…"] * (len(hidden) > _MOST_NAMED)]
        said = {"title": message(f"{key}.title", node=named), "detail": message(f"{key}.detail")}
        yield Finding("fleet", "node", "warning", {**said, "next": message(f"{key}.next")}), "fleet?state=silent"
    owners = cards.by_card(range(len(cards.nodes)))
    is_lost = np.array([device.health in ("lost", "critical", "alarm") for device in cards.devices], bool)
    worst_first = [owners[(states == FAULTY) & is_lost], owners[states == FAULTY], owners[states == SILENT]]
    places = dict.fromkeys(place for some in worst_first for place in some.tolist())
    troubled = [cards.nodes[place] for place in places if not cards.silent[place]]
    for node in troubled[:_MOST_NAMED]:
        headline = headline_of(node)
        if headline.tone in ("warning", "critical"):
            words = {"title": headline.title, "detail": headline.detail or "", "next": headline.next_action or ""}
            severity: Severity = "critical" if headline.tone == "critical" else "warning"
            yield Finding("fleet", "node", severity, words, Place(node.name)), node_link(node.name)
    if more := troubled[_MOST_NAMED:]:
        yield _about(more, "more_nodes", "warning", "fleet?state=faulty")
    skews = {node: node.latest.skew_ms for node in cards.nodes if node.latest and not node.is_silent}
    if skewed := sorted((n for n in skews if abs(skews[n]) >= NOTABLE_SKEW_MS), key=lambda n: -abs(skews[n])):
        listed = [f"{node.name} ({skews[node] / 1000:+,.0f} s)" for node in skewed[:_MOST_NAMED]]
        yield _about(skewed, "skew", "warning", None, listed)
    for node in [node for node in cards.nodes if node.name != node.record.claimed_name][:_MOST_NAMED]:
        params = {"claimed": node.record.claimed_name, "name": node.name}
        yield Finding("fleet", "same_name", "warning", params, Place(node.name)), node_link(node.name)


def _about(
    nodes: list[Node], name: str, severity: Severity, link: str | None, listed: list[str] | None = None
) -> tuple[Finding, str | None]:
    listed = [*(listed or [node.name for node in nodes[:_MOST_NAMED]]), *["…"] * (len(nodes) > _MOST_NAMED)]
    params = {"count": len(nodes), "nodes": listed, "node": nodes[0].name}
    if len(nodes) == 1:
        return Finding("fleet", f"{name}_one", severity, params), node_link(nodes[0].name)
    return Finding("fleet", name, severity, params), link
