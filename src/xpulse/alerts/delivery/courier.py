"""One receiver's queue: in order, within its rate, and tried again until it is taken."""

import logging
import secrets
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from xpulse.alerts.delivery.letter import Letter, Undelivered
from xpulse.model.catalogue import Message, message, text

if TYPE_CHECKING:
    from xpulse.alerts.delivery.channels import Channel

GIVE_UP_MS = 3 * 86_400_000
MAX_WAITING = 10_000
_LONGEST_PAUSE_MS = 60_000
_REFUSALS_IN_TURN = 3  # after which a message lets the others pass
_SET_ASIDE_MS = 300_000
_log = logging.getLogger("xpulse")


@dataclass(frozen=True)
class Posting:
    """A letter on its way to one receiver. It is done once sent, or given up with an `error`."""

    receiver: str
    letter: Letter
    queued_ms: int
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    done_ms: int | None = None
    attempts: int = 0
    refusals: int = 0
    not_before_ms: int = 0
    error: Message | None = None
    share: str = ""  # of the server that is to send it


class Courier:
    """`deliver` is for one thread; any may `add`. `on_change` gets each posting that should be stored anew."""

    def __init__(
        self,
        channel: "Channel",
        clock: Callable[[], int],
        on_change: Callable[[Posting], None],
        past: Iterable[Posting] = (),
    ) -> None:
        self.channel, self._clock, self._on_change = channel, clock, on_change
        past = sorted(past, key=lambda one: one.queued_ms)
        self.waiting = {one.id: one for one in past if one.done_ms is None}
        self._tries = deque(sorted(one.done_ms for one in past if one.done_ms), maxlen=channel.per_minute)
        self.sent_ms = max((one.done_ms for one in past if one.done_ms and not one.error), default=None)
        self.error = next((one.error for one in self.waiting.values() if one.error), None)
        self._failures = 0

    def add(self, posting: Posting) -> None:
        self.waiting[posting.id] = posting

    def deliver(self) -> bool:
        """Makes one attempt if one is due, and says whether it did."""
        now = self._clock()
        if not self.waiting or not self._may_try(now) or not (ready := self._ready(now)):
            return False
        taken, letter = self._joined(ready)
        try:
            self.channel.send(letter)
            failure = None
        except Undelivered as error:
            failure = error
        except Exception as error:  # a plugin's own fault must not end the queue
            if not self._failures:
                _log.exception("sending to %s failed", self.channel.name)
            failure = Undelivered("alerts.failure.service", was_refused=True, reason=type(error).__name__)
        self._tries.append(now := self._clock())
        self._failures, self.error = (self._failures + 1, failure.reason) if failure else (0, None)
        self.sent_ms = self.sent_ms if failure else now
        for posting in taken:
            posting = replace(posting, attempts=posting.attempts + 1, error=self.error)
            if failure is None:
                self._finish(posting, now)
                continue
            refusals = posting.refusals + failure.was_refused
            not_before_ms = now + _SET_ASIDE_MS if refusals >= _REFUSALS_IN_TURN and len(ready) > len(taken) else 0
            self.waiting[posting.id] = posting = replace(posting, refusals=refusals, not_before_ms=not_before_ms)
            self._on_change(posting)
        return True

    def _may_try(self, now: int) -> bool:
        if not self._tries:
            return True
        pause_ms = min(_LONGEST_PAUSE_MS, 500 << min(self._failures, 10)) if self._failures else 0
        is_rested = abs(now - self._tries[-1]) >= max(pause_ms, 1000 * self.channel.service.gap_s)
        return is_rested and (len(self._tries) < self.channel.per_minute or abs(now - self._tries[0]) > 60_000)

    def _ready(self, now: int) -> list[Posting]:
        """Each incident's oldest, so that its end never overtakes its start. Emergencies go first."""
        firsts: dict[str, Posting] = {}
        for posting in list(self.waiting.values()):
            if now - posting.queued_ms > GIVE_UP_MS or len(self.waiting) > MAX_WAITING:
                self._finish(replace(posting, error=message("alerts.failure.given_up", reason=self.error)), now)
            else:
                firsts.setdefault(posting.letter.incident, posting)
        ready = [posting for posting in firsts.values() if posting.not_before_ms <= now]
        return sorted(ready, key=lambda one: one.letter.severity != "emergency" or one.letter.kind == "resolved")

    def _joined(self, ready: list[Posting]) -> tuple[list[Posting], Letter]:
        """More than a minute's worth go as lists of titles and links, so that the newest are not long delayed."""
        first, channel = ready[0], self.channel
        if not channel.joins_messages or len(ready) <= channel.per_minute or first.refusals:
            return [first], first.letter
        entries, room = [], channel.max_bytes - 100
        for posting in ready:
            entry = f"{posting.letter.title}\n{posting.letter.link}"
            if (room := room - len(entry.encode(errors="replace")) - 1) < 0:
                break
            entries.append(entry)
        if len(entries) < 2:
            return [first], first.letter
        title = text("alerts.message.digest", channel.language, count=len(entries))
        return ready[: len(entries)], replace(first.letter, title=title, text="\n".join(entries), link="")

    def _finish(self, posting: Posting, now: int) -> None:
        self.waiting.pop(posting.id, None)
        self._on_change(replace(posting, done_ms=now))
