"""Keeps one server's book in step with the alerts of all. A message is queued in the commit that marks it as told."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace

from sqlalchemy import Connection, select

from xpulse.alerts.alert import RANKS, Alert, Silence
from xpulse.alerts.book import Book
from xpulse.alerts.delivery.courier import Posting
from xpulse.alerts.shelf import SILENCES, is_current, read, write
from xpulse.store.records.alerts import alerts, postings, silences
from xpulse.store.records.database import Records
from xpulse.store.records.sharing import Follower, announce

_FIELDS = [field.name for field in fields(Alert)]
_MOST_IDS = 10_000  # in one query


class Replica:
    """For one thread at a time. `on_posted` gets each message when it is queued, or passed to another server."""

    def __init__(self, records: Records, book: Book, on_posted: Callable[[Posting], None]) -> None:
        self._records, self._book, self._on_posted = records, book, on_posted
        self._news = Follower(records, "alerts")
        self._stored: dict[str, Alert] = {}  # as this server last saw each in the records, or offered it to them
        self._unsaved: dict[str, Alert] = {}
        with records.reading() as connection:
            self._take_alerts(connection, None)

    def private(self) -> set[str]:
        """The serious alerts that no other server can know of, or know to be so bad."""
        with self._book.lock:
            known = {key: RANKS[alert.severity] for key, alert in self._stored.items()}
            return {key for key in self._book.serious if RANKS[self._book.alerts[key].severity] > known.get(key, 0)}

    def exchange(self, tell: Callable[[Book], Sequence[Posting]]) -> None:
        """Nothing is sent from here: a commit that seems to fail may have held, and only the records know."""
        with self._records.writing("alerts") as connection:
            self._pull(connection)
            with self._book.lock:
                self._unsaved |= self._book.take_unsaved()
                own = {key: self._book.alerts.get(key, alert) for key, alert in self._unsaved.items()}
                draft = self._book.draft()
            posted = tell(draft)
            changed = own | draft.take_unsaved()
            if not (changed or posted):
                self._forget_gone()
                return
            self._stored = own | self._stored
            write(connection, list(changed.values()), posted)
            announce(connection, "alerts", [*changed, *(one.id for one in posted)])
        self._unsaved = {}
        self._stored |= own
        self._forget_gone()
        with self._records.reading() as connection:
            self._pull(connection)
        self._book.note(draft.take_changes())

    def take_over(self, is_abandoned: Callable[[Posting], bool]) -> None:
        """The messages that a server which has gone left unsent."""
        unsent = select(postings.c.record).where(postings.c.done_ms.is_(None))
        with self._records.reading() as connection:  # most often there is none, and nobody need wait for a turn
            if not any(map(is_abandoned, read(connection, unsent, Posting))):
                return
        with self._records.writing("alerts") as connection:
            waiting = read(connection, unsent, Posting)
            taken = [replace(one, share=self._records.share) for one in waiting if is_abandoned(one)]
            write(connection, [], taken)
            announce(connection, "alerts", [one.id for one in taken])

    def _forget_gone(self) -> None:
        if len(self._stored) > len(self._book.alerts):
            self._stored = {key: alert for key, alert in self._stored.items() if key in self._book.alerts}

    def _pull(self, connection: Connection) -> None:
        with self._news.changes(connection) as keys:
            if keys == set():
                return
            if keys is None or SILENCES in keys:
                lasting = select(silences.c.record).where(silences.c.until_ms > self._book.clock())
                self._book.silences = {one.id: one for one in read(connection, lasting, Silence)}
            self._take_alerts(connection, keys if keys and len(keys) <= _MOST_IDS else None)
            waiting = read(connection, select(postings.c.record).where(postings.c.done_ms.is_(None)), Posting)
        for posting in sorted(waiting, key=lambda one: one.queued_ms):
            if keys is None or posting.id in keys:
                self._on_posted(posting)

    def _take_alerts(self, connection: Connection, ids: set[str] | None) -> None:
        chosen = is_current(self._book.clock()) if ids is None else alerts.c.id.in_(ids)
        for theirs in read(connection, select(alerts.c.record).where(chosen), Alert):
            with self._book.lock:
                ours = self._book.alerts.get(theirs.id)
                self._book.restore([_merged(self._stored.get(theirs.id, ours), ours, theirs) if ours else theirs])
            self._stored[theirs.id] = theirs


def _merged(base: Alert, ours: Alert, theirs: Alert) -> Alert:
    """One server watches the trouble, the lead tells of it, and any may acknowledge: each changes its own fields."""
    return replace(
        theirs, **{name: getattr(ours, name) for name in _FIELDS if getattr(ours, name) != getattr(base, name)}
    )
