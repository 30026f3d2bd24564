"""A log's stored text: read back by piece or by line, and thinned when it outgrows its cap."""

from collections.abc import Generator, Iterator
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from xpulse.formats.container_log import Passage
from xpulse.formats.text import strip_escapes
from xpulse.server.runs.record import unpack
from xpulse.store.records.runs import log_pieces, logs

_PIECES_PER_QUERY = 256
_MOST_HELD_CHARS = 1 << 16
_THINNED_STRETCHES = 64


def pieces_between(connection: Connection, log: str, after: int, until: int) -> Generator[Row[Any], None, None]:
    own = select(log_pieces).where(log_pieces.c.log == log, log_pieces.c.number <= until)
    while True:
        batch = own.where(log_pieces.c.number > after).order_by(log_pieces.c.number).limit(_PIECES_PER_QUERY)
        rows = connection.execute(batch).all()
        yield from rows
        if len(rows) < _PIECES_PER_QUERY:
            return
        after = rows[-1].number


def numbered_lines(connection: Connection, log: str, first: int, last: int) -> Iterator[tuple[int, str]]:
    """As they were written, redraws and colours included. Numbers jump where the text has been thinned."""
    earlier = select(log_pieces.c.number).where(log_pieces.c.log == log, log_pieces.c.first_line < first)
    start = connection.scalar(earlier.order_by(log_pieces.c.number.desc()).limit(1)) or 1
    number, held = 0, ""
    for piece in pieces_between(connection, log, start - 1, 2**62):
        if piece.first_line != number:
            number, held = piece.first_line, ""
        text = "".join(passage.text for passage in unpack(piece.passages, list[Passage]) or ())
        *lines, held = (held[-_MOST_HELD_CHARS:] + text).split("\n")
        for line in lines:
            if number > last:
                return
            if number >= first:
                yield number, line
            number += 1
    if held and first <= number <= last:
        yield number, held


def as_on_screen(line: str) -> str:
    """The last redraw of a progress bar, without colours."""
    redraws = strip_escapes(line).replace("\0", "").split("\r")
    return next((one.rstrip() for one in reversed(redraws) if one.strip()), "")


def thin(connection: Connection, log: str, judged: int, cap_bytes: int) -> None:
    """Until it fits: a backlog may bring many times the cap at once."""
    while _halve_middle(connection, log, judged, cap_bytes):
        pass


def _halve_middle(connection: Connection, log: str, judged: int, cap_bytes: int) -> bool:
    """Drops every other stretch of the judged middle. The settings at the start, and the end, stay whole."""
    own = log_pieces.c.log == log
    pieces = connection.execute(select(log_pieces.c.number, log_pieces.c.size).where(own).order_by("number")).all()
    if (stored_bytes := sum(piece.size for piece in pieces)) <= cap_bytes:
        return False
    middle_end = stored_bytes - cap_bytes // 4
    stretch_bytes, offset = max(1, middle_end // _THINNED_STRETCHES), 0
    stretches: dict[int, list[Any]] = {}
    for piece in pieces:
        if cap_bytes // 16 < offset < middle_end and piece.number <= judged:
            stretches.setdefault(offset // stretch_bytes, []).append(piece)
        offset += piece.size
    dropped = list(stretches.values())[::2]
    for stretch in dropped:
        connection.execute(
            delete(log_pieces).where(own, log_pieces.c.number.between(stretch[0].number, stretch[-1].number))
        )
    freed = sum(piece.size for stretch in dropped for piece in stretch)
    connection.execute(update(logs).where(logs.c.id == log).values(stored_bytes=logs.c.stored_bytes - freed))
    return bool(dropped)
