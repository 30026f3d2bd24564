"""What each agent last said of its links and mounts."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from xpulse.formats import wire
from xpulse.model.clock import now_ms
from xpulse.model.findings import Finding, Place
from xpulse.model.links import FACT, OPERATIONS, Link, Operation, Paths, Trouble, Volume
from xpulse.model.metrics import ENTITY_CAPS
from xpulse.server.hub import Delivery, Hub
from xpulse.server.nodes import Node

HUNG = Trouble("mount-hung", is_critical=True)
_OPERATIONS_LAST_MS = 90_000
_MOST_OPERATIONS = 32


@dataclass(frozen=True)
class PathTrouble:
    rule: str
    entity: str
    finding: Finding


class PathStates:
    def __init__(self, hub: Hub) -> None:
        self._paths: dict[str, tuple[object, Paths]] = {}
        hub.on_parcel(OPERATIONS, dict[str, list[Operation]], self._keep_operations)

    def of(self, node: Node) -> Paths:
        inventory = node.inventory
        known = self._paths.get(node.key)
        if known is None or known[0] is not inventory:
            try:
                paths = msgspec.convert(inventory.facts.get(FACT, {}), Paths)
            except msgspec.ValidationError:
                paths = Paths()
            within_caps = Paths(paths.links[: ENTITY_CAPS["port"]], paths.volumes[: ENTITY_CAPS["mount"]])
            known = self._paths[node.key] = (inventory, within_caps)
        return known[1]

    def operations(self, node: Node) -> dict[str, list[Operation]]:
        noted = node.notes.get(OPERATIONS)
        time_ms, operations = wire.decode(noted, tuple[int, dict[str, list[Operation]]]) if noted else (0, {})
        return operations if now_ms() - time_ms < _OPERATIONS_LAST_MS else {}

    def troubles(self, node: Node) -> Iterator[PathTrouble]:
        """Each link's and mount's first, which is its worst."""
        paths, hung = self.of(node), hung_mounts(node)
        volumes = {volume.path: volume for volume in paths.volumes}
        for path in hung:
            yield PathTrouble("mount-hung", path, finding_of(node, volumes.get(path, Volume(path, "", "")), HUNG))
        for link in paths.links:
            for trouble in link.troubles[:1]:
                yield PathTrouble("link", link.name, finding_of(node, link, trouble))
        for volume in paths.volumes:
            for trouble in () if volume.path in hung else volume.troubles[:1]:
                yield PathTrouble("mount-slow", volume.path, finding_of(node, volume, trouble))

    def _keep_operations(self, delivery: Delivery, body: dict[str, list[Operation]]) -> None:
        kept = {path: body[path][:_MOST_OPERATIONS] for path in list(body)[: ENTITY_CAPS["mount"]]}
        node = delivery.node
        time_ms = delivery.time_ms - (node.latest.skew_ms if node.latest else 0)
        node.notes = {**node.notes, OPERATIONS: wire.encode((time_ms, kept))}


def hung_mounts(node: Node) -> list[str]:
    for source in node.inventory.sources:
        paths = source.detail.params.get("paths") if source.detail else None
        if (source.source, source.state) == ("mounts", "timeout") and isinstance(paths, list):
            return [str(path) for path in paths[: ENTITY_CAPS["mount"]]]
    return []


def finding_of(node: Node, subject: Link | Volume, trouble: Trouble) -> Finding:
    name, card = (subject.name, subject.card) if isinstance(subject, Link) else (subject.path, None)
    params = {**trouble.params, "name": name, "node": node.name}
    place = Place(node.name, card and card.partition(":")[2])
    return Finding("links", trouble.id, "critical" if trouble.is_critical else "warning", params, place)
