"""Turns what the nodes say they run into jobs, and into the intervals in which those held cards."""

import time
from collections import deque
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, true

from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.jobs import FACT, Departure, Share
from xpulse.model.metrics import ENTITY_CAPS
from xpulse.server.features.jobs.entry import Change, Entry, Holdings
from xpulse.server.hub import Delivery, Hub
from xpulse.server.nodes import Node
from xpulse.sources.jobs.allocations import Schedule
from xpulse.sources.jobs.grouping import shares_of
from xpulse.store.records import jobs as tables
from xpulse.store.records.sharing import Follower, announce

GIVEN_UP_MS = 900_000  # a node that is silent for this long holds nothing any more
_NODES_PER_COMMIT = 10
_REST_S = 0.3  # between commits: when a whole fleet joins, its first reports need the database too
_LARGEST_NUMBER = 2**53


class Ledger:
    """`update` is for one thread."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._began = time.monotonic()
        self._said: dict[str, object] = {}
        self._seen_ms = {node.key: node.record.last_seen_ms for node in hub.nodes}
        self._departures: deque[tuple[Node, Departure]] = deque(maxlen=10_000)
        self._news = Follower(hub.records, "jobs") if hub.records.share else None
        with hub.records.reading() as connection:
            self.holdings = _reloaded(connection, Holdings(), None)

    def take_departure(self, delivery: Delivery, departure: Departure) -> None:
        if _is_sound([departure.share]) and departure.share.started_ms <= departure.until_ms < _LARGEST_NUMBER:
            self._departures.append((delivery.node, departure))

    def update(self) -> None:
        if self._news:
            with self._hub.records.reading() as connection:
                self._follow_peers(connection)
        waiting = len(self._departures)  # taken first, so that the nodes' own word is never older than these
        changes = [change for node in self._hub.nodes if (change := self._change_of(node))]
        for first in range(0, len(changes), _NODES_PER_COMMIT):
            batch = changes[first : first + _NODES_PER_COMMIT]
            time.sleep(_REST_S * bool(first))
            self._commit(batch, [])
            for change in batch:
                self._said[change.node.key], self._seen_ms[change.node.key] = change.said, change.time_ms
        for _ in range(waiting):
            self._commit([], [self._departures[0]])
            self._departures.popleft()

    def _commit(self, changes: list[Change], departures: list[tuple[Node, Departure]]) -> None:
        with self._hub.records.writing("jobs") as connection:
            self._follow_peers(connection)
            entry = Entry(connection, self.holdings)
            for change in changes:
                entry.apply(change)
            for node, departure in departures:
                entry.complete(node, departure)
            holdings = entry.finish()
            announce(connection, "jobs", [*(one.node.key for one in changes), *(node.key for node, _ in departures)])
        self.holdings = holdings

    def _follow_peers(self, connection: Connection) -> None:
        if self._news:
            with self._news.changes(connection) as nodes:
                if nodes != set():
                    self.holdings = _reloaded(connection, self.holdings, nodes)

    def _change_of(self, node: Node) -> Change | None:
        if not node.is_own:
            self._said.pop(node.key, None)
            self._seen_ms[node.key] = node.record.last_seen_ms
            return None
        seen_ms, latest, inventory = self._seen_ms.get(node.key, 0), node.latest, node.inventory
        if latest is None or node.is_silent:
            silence_ms = min(now_ms() - node.record.last_seen_ms, 1000 * (time.monotonic() - self._began))
            is_given_up = silence_ms > max(GIVEN_UP_MS, 2000 * node.silent_after_s)
            return (
                Change(node, [], seen_ms, seen_ms, None) if is_given_up and self.holdings.holds.get(node.key) else None
            )
        time_ms = latest.report.time_ms
        said = inventory.facts.get(FACT, node.inventory_digest)
        if said is None:  # an agent that has only just started
            return None
        if said is self._said.get(node.key) or said == self._said.get(node.key):
            self._said[node.key], self._seen_ms[node.key] = said, time_ms
            return None
        shares: list[Share] | None
        if FACT not in inventory.facts:
            shares = shares_of(time_ms, inventory.devices, inventory.workers, {}, Schedule())
        else:
            shares = _decoded(said)
        if shares is None or not _is_sound(shares):
            self._hub.problems.report("jobs", message("ingest.parcel_skipped", kind=FACT, node=node.name))
            self._said[node.key] = said
            return None
        is_unbroken = time_ms - seen_ms <= 1000 * node.silent_after_s
        return Change(node, shares, time_ms if is_unbroken else seen_ms, time_ms, said)


def _reloaded(connection: Connection, before: Holdings, nodes: set[str] | None) -> Holdings:
    """With the running jobs, and what those nodes have, as the records say. None is every node."""
    after = Holdings(
        {job.id: job for job in tables.find_jobs(connection, tables.jobs.c.ended_ms.is_(None))},
        {node: own for node, own in before.holds.items() if nodes is not None and node not in nodes},
        {node: own for node, own in before.workers.items() if nodes is not None and node not in nodes},
    )
    hold, worker = tables.holds.c, tables.workers.c
    for one in tables.find_holds(
        connection, hold.until_ms.is_(None), true() if nodes is None else hold.node.in_(nodes)
    ):
        after.holds.setdefault(one.node, []).append(one)
    is_there = true() if nodes is None else worker.node.in_(nodes)
    for member in tables.find_workers(connection, worker.until_ms.is_(None), is_there):
        after.workers.setdefault(member.node, []).append(member)
    return after


def _decoded(said: object) -> list[Share] | None:
    try:
        return msgspec.convert(said, list[Share])
    except msgspec.ValidationError:
        return None


def _is_sound(shares: Sequence[Share]) -> bool:
    members = [member for share in shares for member in share.members]
    numbers = [number for share in shares for number in (share.started_ms, share.world_size)]
    numbers += [n for one in members for n in (one.pid, one.started_ms, one.rank, one.local_rank, one.container_pid)]
    fits = sum(len(share.slots) for share in shares) <= ENTITY_CAPS["card"] * ENTITY_CAPS["worker"]
    return fits and all(0 <= (number or 0) < _LARGEST_NUMBER for number in numbers)
