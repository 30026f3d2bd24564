"""Writes what reports mean for the records: nodes, the cards in their slots, and parcels."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec
from sqlalchemy import Connection
from sqlalchemy.exc import InterfaceError, OperationalError

from xpulse.formats import wire
from xpulse.model.catalogue import message
from xpulse.model.errors import XpulseError
from xpulse.server.hub import Delivery, Hub
from xpulse.server.nodes import Node
from xpulse.store.journal import Journal
from xpulse.store.records.nodes import NodeRecord, load_nodes, load_tenures, save_node, save_tenures, take_receipt
from xpulse.store.records.servers import load_peers, save_share
from xpulse.store.samples.series import Columns

SAVE_NODES_EVERY_S = 60
_PER_COMMIT = 100
_log = logging.getLogger("xpulse")


class Look(msgspec.Struct, array_like=True):
    """A report without its values. `card_uids` is empty if they are those of the one before."""

    time_ms: int
    card_uids: dict[str, str]
    stream: str
    sequence: int
    parcels: list[wire.Parcel]


class Arrival(msgspec.Struct):
    """Of one envelope. Writing it again changes nothing."""

    node: str
    record: NodeRecord | None
    looks: list[Look]


def arrival_of(node: Node, reports: Iterable[tuple[wire.Report, Columns]]) -> Arrival:
    looks, last_layout = [], None
    for report, layout in reports:
        if layout is not last_layout or report.parcels:
            uids = {} if layout is last_layout else layout.card_uids
            looks.append(Look(report.time_ms, uids, report.stream, report.sequence, report.parcels))
        last_layout = layout
    return Arrival(node.key, None if node.is_saved else replace(node.record), looks)


class Recorder:
    """Records on another machine are written by way of a journal, so that no report waits for them."""

    def __init__(self, hub: Hub, journal: Journal | None) -> None:
        self._hub, self._journal = hub, journal
        for content in journal.nodes() if journal else ():
            hub.nodes.add(wire.decode(content, NodeRecord))

    def load_nodes(self) -> None:
        """Once, before anything is written. A node that has reported meanwhile stays as it is."""
        nodes, share = self._hub.nodes, self._hub.records.share
        with self._hub.records.reading() as connection:
            records, tenures, peers = load_nodes(connection), load_tenures(connection), load_peers(connection, share)
        for record in records:
            known, peer = nodes.by_key(record.key), peers.get(record.key)
            is_stale = known and known.heard_at is None and known.record.last_seen_ms <= record.last_seen_ms
            node = known if known and not is_stale else nodes.add(record, peer)
            node.tenures = tenures.get(record.key, {})
            node.is_saved &= not node.is_own or peer is None
        stored = {record.key for record in records}
        for node in nodes:
            node.is_saved &= node.key in stored
        if self._journal:
            self._journal.add([], {node.key: _identity_of(node.record) for node in nodes.own()})

    def commit(self, arrivals: list[Arrival]) -> None:
        if self._journal:
            known = {one.node: _identity_of(one.record) for one in arrivals if one.record}
            self._journal.add([wire.encode(one) for one in arrivals], known)
        else:
            self._write(arrivals)

    def catch_up(self) -> None:
        deadline = time.monotonic() + 3
        while self._journal and self._journal.waiting_bytes and time.monotonic() < deadline:
            with self._journal.oldest(_PER_COMMIT) as entries:
                self._write([wire.decode(entry, Arrival) for entry in entries])

    def save_recent_nodes(self) -> None:
        """When each was last seen, and what it had. A kill loses at most a minute of that, and no sample."""
        since = time.monotonic() - 2 * SAVE_NODES_EVERY_S
        recent = [node for node in self._hub.nodes.own() if node.heard_at is not None and node.heard_at > since]
        for first in range(0, len(recent), _PER_COMMIT):
            with self._hub.records.writing() as connection:
                for node in recent[first : first + _PER_COMMIT]:
                    save_node(connection, replace(node.record))

    def _write(self, arrivals: Sequence[Arrival]) -> None:
        own = [(node, one) for one in arrivals if (node := self._hub.nodes.by_key(one.node))]
        before = {node: node.tenures for node, _ in own}
        try:
            with self._hub.records.writing() as connection:
                for node, arrival in own:
                    self._record(connection, node, arrival)
        except BaseException:
            for node, tenures in before.items():
                node.tenures = tenures
            raise

    def _record(self, connection: Connection, node: Node, arrival: Arrival) -> None:
        if arrival.record and node.is_own:
            save_node(connection, arrival.record)
            if share := self._hub.records.share:
                save_share(connection, node.key, share)
        for look in arrival.looks:
            if moved := node.tenures_after(look.card_uids, look.time_ms):
                save_tenures(connection, node.key, moved)
                node.tenures = {**node.tenures, **moved}
            if look.parcels and take_receipt(connection, node.key, look.stream, look.sequence):
                for parcel in look.parcels:
                    self._deliver(Delivery(node, look.time_ms, connection), parcel)

    def _deliver(self, delivery: Delivery, parcel: wire.Parcel) -> None:
        """A parcel that cannot be taken is skipped: refusing it would hold up all that node's samples for ever."""
        try:
            body_type, handler = self._hub.parcel_handlers[parcel.kind]
            with delivery.connection.begin_nested():
                handler(delivery, wire.decode(parcel.body, body_type))
        except (OperationalError, InterfaceError, OSError):
            raise  # the disk or the line, not the parcel
        except Exception as error:
            if delivery.connection.invalidated:
                raise
            if parcel.kind in self._hub.parcel_handlers and not isinstance(error, XpulseError):
                _log.exception("a parcel of kind %s failed", parcel.kind)
            problem = message("ingest.parcel_skipped", kind=parcel.kind, node=delivery.node.name)
            self._hub.problems.report(f"parcel {parcel.kind}", problem)


def _identity_of(record: NodeRecord) -> bytes:
    return wire.encode(replace(record, inventory=None))
