"""A server's alerts. Another feature reaches them by `hub.service(Alerts)`."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlencode

from xpulse.alerts.alert import Alert, Silence, Trouble
from xpulse.alerts.book import Book, Change
from xpulse.alerts.delivery.courier import Posting
from xpulse.alerts.engine import Engine
from xpulse.alerts.shelf import Shelf
from xpulse.alerts.telling import Notice, take_notices
from xpulse.model.catalogue import language_of_locale
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding
from xpulse.server.features.alerts.feed import Feed
from xpulse.server.features.alerts.post import Post, Remark
from xpulse.server.features.alerts.subjects import present_subject
from xpulse.server.features.alerts.together import Together
from xpulse.server.features.alerts.training import Training
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.features.storage import Storage
from xpulse.server.hub import Chore, Hub
from xpulse.server.nodes import Node
from xpulse.server.replies import Refusal
from xpulse.server.runs.service import Runs
from xpulse.settings.alert_rules import rules_of
from xpulse.settings.alerts import Urgency
from xpulse.store.expiry import Expiring
from xpulse.store.records import alerts as tables

EVERY_S = 0.5
_TIDY_EVERY_S = 5
_JOBS_LAG_MS = 5000
_SHOWN_AROUND_MS = 300_000
_log = logging.getLogger("xpulse")


class Alerts:
    """`fire` and `clear` touch memory only. Call the others from a thread."""

    def __init__(self, hub: Hub) -> None:
        self.hub, self._jobs = hub, hub.service(Jobs)
        # Called on a thread of their own.
        self.listeners: list[Callable[[Alert, Change], None]] = []
        # Each may add a sentence to a message, within two seconds.
        self.remarks: list[Remark] = []
        self.shelf, self.book = Shelf(hub.records), Book(rules_of(hub.settings.alerts), now_ms)
        self._together = Together(hub, self.book, self.shelf, self._address) if hub.records.share else None
        if self._together:
            hub.chores.append(Chore(2, self._together.watch_peers))
        else:
            self.book.restore(self.shelf.current_alerts(now_ms()))
        self.book.silences = {one.id: one for one in self.shelf.silences(now_ms())}
        self.post = self._together.post if self._together else Post(hub, self.shelf)
        self._training = Training(hub, self.book)
        self._feed = Feed(hub, Engine(self.book, self._training.ending_of))
        self._tidied_at = 0.0
        self._recording = threading.Lock()
        hub.listeners.append(self._feed.hear)
        hub.service(Runs).listeners.append(self._training.hear)
        # Apart, so that neither a slow disk nor a slow listener holds up the rules or a message.
        hub.chores += [Chore(EVERY_S, work) for work in (self.evaluate, self.tell, self._notify_listeners)]
        storage = hub.service(Storage)
        storage.expire(Expiring("records", tables.alerts.c.done_ms, [(tables.alert_nodes.c.alert, tables.alerts.c.id)]))
        storage.expire(Expiring("records", tables.silences.c.until_ms))
        storage.expire(Expiring("records", tables.postings.c.done_ms))

    def fire(
        self,
        rule: str,
        severity: Urgency,
        finding: Finding,
        node: Node,
        entity: str = "",
        time_ms: int | None = None,
        lasts_s: float | None = None,
        stops_work: bool = False,
        link: str | None = None,
    ) -> None:
        """There is one alert for each rule, node and entity. With `lasts_s` it ends by itself, unless it recurs."""
        subject = present_subject(node, entity, self._jobs)
        self.book.fire(Trouble(rule, severity, finding, subject, time_ms or now_ms(), lasts_s, stops_work, link))

    def clear(self, rule: str, node: Node, entity: str = "") -> None:
        self.book.clear((rule, node.key, entity), now_ms())

    def get(self, alert_id: str) -> Alert:
        if found := self.book.alerts.get(alert_id) or next(iter(self.find(id=alert_id.replace("\0", ""))), None):
            return found
        raise Refusal(404, "alerts.no_alert", id=alert_id[:64])

    def find(self, **conditions: Any) -> list[Alert]:
        """As `Shelf.find`; `node` is a key."""
        return [self.book.alerts.get(one.id, one) for one in self.shelf.find(**conditions)]

    def link_of(self, alert: Alert) -> str:
        """Relative, to the moment."""
        spot = alert.spots[0]
        if alert.link or not spot.node_name:
            return alert.link or "jobs"
        if alert.is_serious and any(page.path == "incident" for page in self.hub.pages):
            return f"incident?alert={alert.id}"
        node = self.hub.nodes.by_key(spot.node)
        query = {"node": node.name if node else spot.node_name, **({"card": spot.entity} if spot.device else {})}
        around = {"start": max(0, alert.start_ms - _SHOWN_AROUND_MS), "end": alert.start_ms + _SHOWN_AROUND_MS}
        return f"node?{urlencode({**query, **around})}"

    def acknowledge(self, incident: str) -> None:
        with self.book.lock:
            own = [alert for alert in self.book.alerts.values() if alert.incident == incident]
            if not own:
                raise Refusal(404, "alerts.no_alert", id=incident[:64])
            for alert in own:
                self.book.update(alert, acknowledged_ms=alert.acknowledged_ms or now_ms())
        self.tell()

    def keep_silence(self, silence: Silence) -> None:
        """One whose time is up is lifted."""
        self.shelf.save_silence(silence)
        with self.book.lock:
            known = {**self.book.silences, silence.id: silence}
            self.book.silences = {name: one for name, one in known.items() if one.until_ms > now_ms()}

    def evaluate(self) -> None:
        self._feed.evaluate()
        self._training.check_stalls()
        self._name_late_jobs()
        if time.monotonic() - self._tidied_at >= _TIDY_EVERY_S:
            self._tidied_at = time.monotonic()
            self.book.tidy()
        self.post.evaluated_ms = now_ms()

    def tell(self) -> None:
        with self._recording:
            if self._together:
                self._together.tell()
            else:
                self._record(self._address(take_notices(self.book, self.hub.settings.alerts)))

    def _address(self, notices: list[Notice]) -> Sequence[Posting]:
        return self.post.address(notices, self.link_of, self.remarks)

    def _name_late_jobs(self) -> None:
        """Jobs become known a moment after the report that first shows them."""
        since_ms = now_ms() - _JOBS_LAG_MS
        with self.book.lock:
            for alert in (one for one in self.book.open_alerts() if one.raised_ms > since_ms and not one.job):
                spot = alert.spots[0]
                if len(jobs := self._jobs.holders(spot.node, spot.entity if spot.device else None)) == 1:
                    self.book.update(alert, job=jobs[0].id, job_name=jobs[0].name or jobs[0].id)

    def _record(self, postings: Sequence[Posting]) -> None:
        self.shelf.put(self.book.take_unsaved(), postings)
        self.post.hand_over(postings)
        self.shelf.save()

    def _notify_listeners(self) -> None:
        for alert, change in self.book.take_changes():
            for listener in self.listeners:
                try:
                    listener(alert, change)
                except XpulseError as error:
                    _log.warning("%s", error.message.render(language_of_locale()))
                except Exception:  # one feature's fault must not keep the news from the others
                    _log.exception("a listener to alerts failed")
