"""Alerting among several servers. Each judges its own nodes, and the lead tells of all."""

import time
from collections.abc import Callable, Sequence

from xpulse.alerts.alert import Spot, Subject, Trouble
from xpulse.alerts.book import Book
from xpulse.alerts.delivery.courier import Posting
from xpulse.alerts.replica import Replica
from xpulse.alerts.shelf import Shelf
from xpulse.alerts.telling import Notice, take_news, take_notices
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding
from xpulse.server.features.alerts.post import Post
from xpulse.server.hub import Hub
from xpulse.server.peers import SILENT_S

_RULE = "server-silent"
_ALONE_AFTER_S = 20  # a restart of the database is waited out, so that a job's alerts still make one message
_ABANDONED_S = 30


class Together:
    """`tell` is for one thread at a time."""

    def __init__(
        self, hub: Hub, book: Book, shelf: Shelf, address: Callable[[list[Notice]], Sequence[Posting]]
    ) -> None:
        self._hub, self._book, self._shelf, self._address = hub, book, shelf, address
        self._replica = Replica(hub.records, book, lambda posting: self.post.follow(posting))
        self.post = Post(hub, shelf)  # after the replica, which then misses no message that this did not load
        self._exchanged_at = time.monotonic()

    def tell(self) -> None:
        try:
            self._replica.exchange(self._postings_of)
        except XpulseError:
            if time.monotonic() - self._exchanged_at > _ALONE_AFTER_S:
                postings = self._address(take_news(self._book, self._replica.private()))
                self._shelf.put(posted=postings)
                self.post.hand_over(postings)
            raise
        self._exchanged_at = time.monotonic()
        self._shelf.save()

    def watch_peers(self) -> None:
        """Nobody judges the nodes of a server that is down, so that is an alert of its own."""
        if not self._hub.peers.is_lead:
            return
        peers, rule = self._hub.peers.all, self._book.rules.get(_RULE)
        for share, peer in peers.items():
            if rule and peer.nodes and peer.is_silent and peer.silent_s >= rule.for_s:
                finding = Finding("alert_rules", _RULE, "critical", {"url": peer.record.url, "nodes": peer.nodes})
                subject = Subject(Spot("", peer.record.url, share))
                self._book.fire(Trouble(_RULE, "critical", finding, subject, peer.seen_ms, link="fleet"))
            elif not peer.nodes or now_ms() - peer.seen_ms < 1000 * SILENT_S:
                self._book.clear((_RULE, "", share), now_ms())
        self._replica.take_over(lambda one: one.share not in peers or peers[one.share].silent_s > _ABANDONED_S)

    def _postings_of(self, draft: Book) -> Sequence[Posting]:
        return self._address(take_notices(draft, self._hub.settings.alerts)) if self._hub.peers.is_lead else []
