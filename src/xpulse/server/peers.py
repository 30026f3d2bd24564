"""The other servers that share the records. Each takes its own nodes' reports, and one of them leads."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select

from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.server.bulletins import Listener, Poster
from xpulse.server.nodes import Node, Nodes
from xpulse.store.records import nodes as node_tables
from xpulse.store.records.database import Records
from xpulse.store.records.servers import ServerRecord, check_in, last_check_in, load_peers
from xpulse.store.samples.victoria.forwarding import lag_s

EVERY_S = 1.5
SILENT_S = 10
_LOOK_FOR_NODES_EVERY_S = 60


@dataclass(frozen=True)
class Peer:
    """`silent_s` counts only while this server could have heard it: the database may have been the one away."""

    record: ServerRecord
    nodes: int
    seen_ms: int
    silent_s: float

    @property
    def is_silent(self) -> bool:
        return self.silent_s > SILENT_S


class Peers:
    """Alone, a server leads and `all` is empty. Any thread may read."""

    def __init__(self, records: Records, nodes: Nodes, problems: Problems, own: ServerRecord) -> None:
        self._records, self._nodes, self._problems, self._own = records, nodes, problems, own
        self._poster, self._listener = Poster(nodes, own.share), Listener(nodes, own.share)
        self._in_touch_since: float | None = None
        self._checked_in_at = self._looked_at = time.monotonic()
        self.all: dict[str, Peer] = {}  # by share, this server too

    @property
    def lead(self) -> str | None:
        is_in_touch = self._in_touch_since is not None and time.monotonic() - self._checked_in_at < SILENT_S
        return min((share for share, peer in self.all.items() if not peer.is_silent and is_in_touch), default=None)

    @property
    def is_lead(self) -> bool:
        """The lead does what must be done once. For a moment there may be two, so that work must bear it."""
        return not self._own.share or self.lead == self._own.share

    def complete_until_ms(self, nodes: Iterable[Node]) -> int:
        """Later samples of these nodes may still be on their way from another server."""
        peers = [self.all[share] for share in {node.peer for node in nodes} if share in self.all]
        return min([now_ms(), *(peer.seen_ms - round(1000 * lag_s(peer.nodes)) for peer in peers)])

    def refuse_a_twin(self) -> None:
        """A copy of a running server's folder has its share, and would send its messages again."""
        with self._records.reading() as connection:
            seen_ms = last_check_in(connection, self._own.share, 2 * EVERY_S)
        if seen_ms is not None:
            time.sleep(2 * EVERY_S)
            with self._records.reading() as connection:
                if last_check_in(connection, self._own.share, SILENT_S) not in (None, seen_ms):
                    raise XpulseError("store.twin")

    def exchange(self) -> None:
        try:
            self._records.reach()
            with self._records.writing(f"server {self._own.share}") as connection:
                ages = check_in(connection, self._own)
                self._poster.post(connection)
            with self._records.reading() as connection:
                self._listener.listen(connection)
            self._look_for_nodes()
        except BaseException:
            self._in_touch_since = None
            self._poster.start_over()
            for node in self._nodes:
                node.is_out_of_sight = not node.is_own
            raise
        self._take(ages)

    def _take(self, ages: dict[ServerRecord, float]) -> None:
        now = self._checked_in_at = time.monotonic()
        self._in_touch_since = self._in_touch_since or now
        counts: dict[str, int] = {}
        for share in (node.peer or self._own.share for node in self._nodes if node.record.agent):
            counts[share] = counts.get(share, 0) + 1
        self.all = {
            one.share: Peer(
                one, counts.get(one.share, 0), now_ms() - round(1000 * age_s), min(age_s, now - self._in_touch_since)
            )
            for one, age_s in ages.items()
        }
        unheard = {one.share for one, age_s in ages.items() if age_s > 3 * EVERY_S}
        for node in self._nodes:
            node.is_out_of_sight = node.peer in unheard
        for share, peer in self.all.items():
            if peer.is_silent and peer.nodes:
                self._problems.report(share, message("store.peer_silent", url=peer.record.url, nodes=peer.nodes))
            elif not peer.is_silent and ages[peer.record] < SILENT_S and peer.record.stores != self._own.stores:
                self._problems.report(share, message("store.peer_differs", url=peer.record.url))
            else:
                self._problems.clear(share)

    def _look_for_nodes(self) -> None:
        """Those in no bulletin: imported while their server was stopped, or of a server that is down."""
        if time.monotonic() - self._looked_at < _LOOK_FOR_NODES_EVERY_S:
            return
        self._looked_at, key = time.monotonic(), node_tables.nodes.c.key
        with self._records.reading() as connection:
            if new := [one for one in connection.scalars(select(key)) if not self._nodes.by_key(one)]:
                peers = load_peers(connection, self._own.share)
                for record in node_tables.load_nodes(connection, key.in_(new)):
                    self._nodes.add(record, peers.get(record.key))
