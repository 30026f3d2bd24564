"""Cuts a trace's text into batches of events, mending or skipping what is not JSON."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from xpulse.formats.packing import UntilDamage, peek
from xpulse.formats.text import decode_blocks
from xpulse.model.catalogue import Message, message
from xpulse.model.errors import XpulseError
from xpulse.traces.reading.events import Event, decode_exactly, decode_quickly
from xpulse.traces.reading.repair import escape_quotes, is_cut_short, leading_value, mend

MAX_EVENT_BYTES = 16 << 20
MAX_HEADER_BYTES = 64 << 20  # it lists every process group's ranks, which reaches megabytes on a large job
_BATCH_BYTES = 1 << 19  # small enough for a batch's objects to stay in the processor's cache
_MAX_INNER_BOUNDARIES = 32
_EVENTS_BEGIN = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_NEXT_EVENT = r'\{\s*"(?:ph|name|cat|args|pid|tid|ts|dur|id|bp|s)"\s*:'
_BOUNDARY = re.compile(rf"\}}\s*,\s*(?={_NEXT_EVENT})".encode())
_EVENT_START = re.compile(rf"(?:(?<=\}})[\s,]*|\n\s*)(?={_NEXT_EVENT})")
_SEPARATORS = " \t\r\n,"
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class NotATraceError(XpulseError):
    """The file is something else, as opposed to a trace that cannot be read."""


class EventStream:
    """Iterate it once; `header` and `notes` are complete after that."""

    def __init__(self, blocks: Iterable[bytes], name: str) -> None:
        self._source = UntilDamage(blocks)
        self._blocks = _as_utf8(self._source, name)
        self._name = name
        self._around_events = b""
        self._exact = self._closed = self._mended = False
        self.count = self.lost = 0

    def __iter__(self) -> Iterator[Sequence[Event]]:
        held = b""
        for block in chain([self._skip_header()], self._blocks):
            if self._closed:
                self._around_events += block if len(self._around_events) < MAX_HEADER_BYTES else b""
                continue
            step = _BATCH_BYTES if len(held) < _BATCH_BYTES else len(block) or 1
            for offset in range(0, len(block), step):
                if self._closed:
                    self._around_events += block[offset:]
                    break
                events, held = self._take(held + block[offset : offset + step])
                self.count += len(events)
                yield events
            if len(held) > MAX_EVENT_BYTES:
                raise XpulseError("trace.error.event_too_large", path=self._name, limit_mib=MAX_EVENT_BYTES >> 20)
        if not self._closed:
            events, _ = self._salvage(held, is_last=True)
            self.count += len(events)
            yield events

    def header(self, key: str) -> Any:
        """A top-level value, whether it stands before or after the events. One broken value spoils no other."""
        found = re.search(rf'"{key}"\s*:\s*'.encode(), self._around_events)
        value = leading_value(mend(self._around_events[found.end() :]).decode()) if found else None
        return value[0] if value else None

    def notes(self) -> list[Message]:
        notes = [self._source.damage] if self._source.damage else []
        if not self._closed:
            notes.append(message("trace.note.cut", events=self.count))
        if self._mended:
            notes.append(message("trace.note.mended"))
        if self.lost:
            notes.append(message("trace.note.lost", events=self.lost))
        return notes

    def refuse_if_damaged(self) -> None:
        """Where nothing could be read, that is the cause."""
        if damage := self._source.damage:
            raise XpulseError(damage.key, **damage.params)

    def _skip_header(self) -> bytes:
        seen = bytearray()
        for block in self._blocks:
            searched = max(0, len(seen) - 256)
            seen += block
            if found := _EVENTS_BEGIN.search(seen, searched):
                self._around_events = bytes(seen[: found.start()])
                return bytes(seen[found.end() :])
            if seen[:4096].lstrip()[:1] not in b"{":
                break
            if len(seen) > MAX_HEADER_BYTES:
                raise NotATraceError("files.no_events_within", path=self._name, limit_mib=MAX_HEADER_BYTES >> 20)
        self.refuse_if_damaged()
        raise NotATraceError("trace.error.not_a_trace" if seen.strip() else "trace.error.empty", path=self._name)

    def _take(self, data: bytes) -> tuple[Sequence[Event], bytes]:
        """The whole events that `data` starts with, and the rest."""
        for reach in (1 << 12, len(data)):
            if boundaries := list(_BOUNDARY.finditer(data, max(0, len(data) - reach))):
                break
        else:
            return [], data
        batch = b"".join((b"[", memoryview(data)[: boundaries[-1].start() + 1], b"]"))
        events = self._decode(batch)
        if events is None and (events := self._decode(mend(batch))) is not None:
            self._mended = True
        if events is None:  # the cut fell inside an event or past the last one, or an event is broken
            return self._salvage(data, is_last=False)
        return events, data[boundaries[-1].end() :]

    def _decode(self, batch: bytes) -> Sequence[Event] | None:
        try:
            if not self._exact:
                try:
                    return decode_quickly(batch)
                except msgspec.ValidationError as error:
                    self._exact = str(error).endswith(".ts`")
            return decode_exactly(batch)
        except _UNDECODABLE:
            return None

    def _salvage(self, data: bytes, is_last: bool) -> tuple[list[Event], bytes]:
        """The slow way, an event at a time."""
        pieces = [piece.encode("latin-1") for piece in _EVENT_START.split(data.decode("latin-1")) if piece]
        events: list[Event] = []
        at = 0
        while at < len(pieces):
            found, used = self._first_value(pieces[at : at + _MAX_INNER_BOUNDARIES])
            if found is None:
                if not is_last and len(pieces) - at <= _MAX_INNER_BOUNDARIES:
                    break  # it may be whole once more has been read
                self.lost += at + 1 < len(pieces)  # a broken last event is the cut, which has its own note
                at += 1
                continue
            value, rest = found
            at += used
            if value is not None:
                events += self._as_event(value)
            rest = rest.lstrip(_SEPARATORS)
            if rest.startswith("]"):
                self._closed = True
                self._around_events += b",".join([rest.encode(), *pieces[at:]])
                return events, b""
            if rest:
                at -= 1
                pieces[at] = rest.encode()
        return events, b",".join(pieces[at:])

    def _first_value(self, pieces: list[bytes]) -> tuple[tuple[Any, str] | None, int]:
        raw = pieces[0].lstrip(_SEPARATORS.encode())
        text = mend(raw).decode()
        if not text.strip() or text.startswith("]"):
            return (None, text), 1
        if found := leading_value(text) or leading_value(escape_quotes(text)):
            self._mended |= text.encode() != raw or leading_value(text) is None
            return found, 1
        for used in range(2, len(pieces) + 1):  # what looked like the next event may be part of this one
            if not is_cut_short(text):
                break
            if found := leading_value(text := mend(b",".join([raw, *pieces[1:used]])).decode()):
                return found, used
        return None, 0

    def _as_event(self, value: Any) -> list[Event]:
        if isinstance(value, dict) and not isinstance(value.get("args"), dict):
            value.pop("args", None)
        try:
            return decode_exactly(json.dumps([value], ensure_ascii=False).encode("utf-8", "replace"))
        except _UNDECODABLE:
            self.lost += 1
            return []


def _as_utf8(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    first, blocks = peek(blocks)
    if b"\0" in first[:4]:  # UTF-16 or UTF-32, as PowerShell's `>` writes
        yield from (text.encode("utf-8", "replace") for text in decode_blocks(blocks, name))
    else:
        yield next(blocks).removeprefix(b"\xef\xbb\xbf")
        yield from blocks
