"""Words each notice, queues it for its receivers, and shows that alerting is alive."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from xpulse.alerts.alert import Alert
from xpulse.alerts.delivery.courier import MAX_WAITING, Courier, Posting
from xpulse.alerts.delivery.letter import Undelivered
from xpulse.alerts.shelf import Shelf
from xpulse.alerts.telling import Notice
from xpulse.alerts.wording import letter_of, own_letter
from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.server.hub import Chore, Hub

if TYPE_CHECKING:
    from xpulse.alerts.delivery.channels import Channel

Remark = Callable[[Alert], Message | None]
_REMARKS_WITHIN_S = 2
_LOOK_EVERY_S = 0.2
_PING_EVERY_S = 60
_STALE_AFTER_MS = 30_000
_HOUR_MS = 3_600_000
_log = logging.getLogger("xpulse")


class Post:
    def __init__(self, hub: Hub, shelf: Shelf) -> None:
        self._hub, self._shelf, self._settings = hub, shelf, hub.settings.alerts
        self.evaluated_ms: int | None = None
        self.pinged_ms: int | None = None
        now = now_ms()
        past = shelf.postings(done_since_ms=now - round(_HOUR_MS * max(1, self._settings.heartbeat_hours)))
        self._beat_ms = max((one.queued_ms for one in past if one.letter.kind == "heartbeat"), default=now)
        self._share = hub.records.share
        self._done: deque[str] = deque(maxlen=MAX_WAITING)  # which the records may not know yet
        past = [one for one in past if one.share == self._share]
        self.couriers = {
            channel.name: Courier(channel, now_ms, self._store, [one for one in past if one.receiver == channel.name])
            for channel in self._channels()
        }
        if self._settings.enabled:
            orphans = (one for one in past if one.done_ms is None and one.receiver not in self.couriers)
            shelf.put(posted=[replace(one, done_ms=now, error=message("alerts.failure.removed")) for one in orphans])
        hub.chores += [Chore(_LOOK_EVERY_S, partial(self._deliver, one)) for one in self.couriers.values()]
        if self.couriers or (self._settings.heartbeat_url and self._is_on):
            hub.chores.append(Chore(1, self._beat))
        self._tried_ping_at = -float(_PING_EVERY_S)

    @property
    def is_alive(self) -> bool:
        return self.evaluated_ms is not None and now_ms() - self.evaluated_ms < _STALE_AFTER_MS

    def address(
        self, notices: Sequence[Notice], link_of: Callable[[Alert], str], remarks: Sequence[Remark]
    ) -> list[Posting]:
        if not self.couriers:
            return []
        postings, deadline = [], time.monotonic() + _REMARKS_WITHIN_S
        for notice in notices:
            lead = notice.alerts[0]
            said = [] if notice.kind == "resolved" else _ask(remarks, lead, deadline)
            for name, courier in self.couriers.items():
                if courier.channel.wants(notice.kind, lead.severity):
                    link = f"{self._hub.public_url}/{link_of(lead)}"
                    letter = letter_of(notice, link, said, courier.channel.language)
                    postings.append(Posting(name, letter, now_ms(), share=self._share))
        return postings

    def hand_over(self, postings: Sequence[Posting]) -> None:
        for posting in postings:
            self.couriers[posting.receiver].add(posting)

    def follow(self, posting: Posting) -> None:
        """One that waits in the records, for this server or another."""
        if (courier := self.couriers.get(posting.receiver)) is None:
            return
        if posting.share != self._share:
            courier.waiting.pop(posting.id, None)
        elif posting.id not in courier.waiting and posting.id not in self._done:
            courier.add(posting)

    def send_own(self, kind: str, receivers: Sequence[str], **params: object) -> None:
        """A `test` or a `heartbeat`."""
        link, now = f"{self._hub.public_url}/alerts", now_ms()
        languages = {name: self.couriers[name].channel.language for name in receivers}
        letters = {name: own_letter(kind, link, now, language, **params) for name, language in languages.items()}
        postings = [Posting(name, letter, now, share=self._share) for name, letter in letters.items()]
        self._shelf.put(posted=postings)
        self.hand_over(postings)

    @property
    def _is_on(self) -> bool:
        return self._settings.enabled and not self._hub.is_simulated

    def _channels(self) -> "list[Channel]":
        if not (self._settings.receivers and self._is_on):
            return []
        from xpulse.alerts.delivery.channels import open_channels  # slow to import, and most servers have none

        return open_channels(self._settings)

    def _store(self, posting: Posting) -> None:
        if posting.done_ms is not None:
            self._done.append(posting.id)
        self._shelf.put(posted=[posting])

    def _deliver(self, courier: Courier) -> None:
        subject = f"receiver {courier.channel.name}"
        while courier.deliver():
            if courier.error:
                problem = message("alerts.problem.receiver", name=courier.channel.name, reason=courier.error)
                self._hub.problems.report(subject, problem)
            else:
                self._hub.problems.clear(subject)
            with contextlib.suppress(XpulseError):  # it is on the page already, and saving is tried again
                self._shelf.save()

    def _beat(self) -> None:
        if not self._hub.peers.is_lead:
            self._beat_ms = now_ms()
        if not (self.is_alive and self._hub.peers.is_lead):
            return
        hours, now = self._settings.heartbeat_hours, now_ms()
        if hours and now - self._beat_ms >= hours * _HOUR_MS:
            self._beat_ms = now
            nodes = [node for node in self._hub.nodes if not node.is_silent]
            chats = [
                name for name, one in self.couriers.items() if one.channel.wants("heartbeat", None) and not one.waiting
            ]
            self.send_own("heartbeat", chats, nodes=len(nodes), cards=sum(len(one.inventory.devices) for one in nodes))
        can_tell = not any(one.error for one in self.couriers.values())  # otherwise the watchdog is the one to speak
        if self._settings.heartbeat_url and can_tell and time.monotonic() - self._tried_ping_at >= _PING_EVERY_S:
            from xpulse.alerts.delivery.channels import ping

            self._tried_ping_at = time.monotonic()
            try:
                ping(self._settings.heartbeat_url, self._settings.proxy)
                self.pinged_ms = now
                self._hub.problems.clear("heartbeat")
            except Undelivered as error:
                self._hub.problems.report("heartbeat", message("alerts.problem.heartbeat", reason=error.reason))


def _ask(remarks: Sequence[Remark], alert: Alert, deadline: float) -> list[Message]:
    """A slow or broken remark costs its sentence, never the message."""
    said: list[Message | None] = [None] * len(remarks)

    def ask(at: int) -> None:
        try:
            said[at] = remarks[at](alert)
        except Exception:
            _log.exception("a remark on an alert failed")

    threads = [threading.Thread(target=ask, args=(at,), daemon=True) for at in range(len(remarks))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return [one for one in said if one]
