"""A tier in PostgreSQL, where every server can read it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from xpulse.store.postgres import Postgres
from xpulse.store.records.pieces import periods, pieces
from xpulse.store.samples.periods import Part, Parts, Period, Piece, Tier

_ADD = insert(pieces).on_conflict_do_nothing()
_REPLACE = insert(pieces).on_conflict_do_update("pk_sample_pieces", set_={"content": insert(pieces).excluded.content})


@dataclass(frozen=True)
class PeriodTable(Tier):
    """With a `writer`, only what that one wrote."""

    postgres: Postgres
    name: str
    period_ms: int
    writer: str = ""

    def __str__(self) -> str:
        return "records"  # the subject of its problems, which the database's return clears

    def is_in(self, table: Table) -> ColumnElement[bool]:
        is_tier = table.c.tier == self.name
        return is_tier & (table.c.writer == self.writer) if self.writer else is_tier

    def rows(self, query: Select[Any]) -> Sequence[Any]:
        with self.postgres.transaction() as connection:
            return connection.execute(query).all()

    def _period(self, start_ms: int) -> "PeriodRows":
        return PeriodRows(self, start_ms)

    def _starts(self) -> Iterable[int]:
        return [start_ms for (start_ms,) in self.rows(select(periods.c.start_ms).where(self.is_in(periods)).distinct())]


@dataclass(frozen=True)
class PeriodRows(Period):
    tier: PeriodTable
    start_ms: int

    def __str__(self) -> str:
        return str(self.tier)

    def written_ms(self) -> int | None:
        written_ms: int | None = self.tier.rows(select(func.max(periods.c.written_ms)).where(self._is_in(periods)))[0][
            0
        ]
        return written_ms

    def size(self) -> int:
        return int(self._select(select(func.sum(func.length(pieces.c.content))))[0][0] or 0)

    def nodes(self) -> list[str]:
        return sorted(node for (node,) in self._select(select(pieces.c.node).distinct()))

    def read(self, nodes: Collection[str], parts: Parts = None) -> list[Piece]:
        query = select(pieces.c.node, pieces.c.part, pieces.c.content).where(pieces.c.node.in_(list(nodes)))
        if isinstance(parts, range):
            query = query.where(pieces.c.part >= _text_of(max(0, parts.start)), pieces.c.part < _text_of(parts.stop))
        elif parts is not None:
            query = query.where(pieces.c.part.in_(list(parts)))
        return [(node, _part_of(part), content) for node, part, content in self._select(query)]

    def empty_pieces(self) -> list[tuple[str, Part]]:
        query = select(pieces.c.node, pieces.c.part).where(func.length(pieces.c.content) == 0)
        return [(node, _part_of(part)) for node, part in self._select(query)]

    def write(self, pieces: Iterable[Piece], now_ms: int, *, replace: bool = True) -> None:
        own = {"tier": self.tier.name, "start_ms": self.start_ms, "writer": self.tier.writer}
        # In order, so that two servers that write the same pieces cannot deadlock.
        rows = [{**own, "node": node, "part": _text_of(part), "content": one} for node, part, one in sorted(pieces)]
        stamp = {"written_ms": now_ms}
        with self.tier.postgres.transaction() as connection:
            # First: a drop then waits for this, or this for the drop, and no piece is left without its period.
            connection.execute(
                insert(periods).values(own | stamp).on_conflict_do_update("pk_sample_periods", set_=stamp)
            )
            if rows:
                connection.execute(_REPLACE if replace else _ADD, rows)

    def drop(self) -> None:
        with self.tier.postgres.transaction() as connection:
            for table in (periods, pieces):
                connection.execute(delete(table).where(self._is_in(table)))

    def _is_in(self, table: Table) -> ColumnElement[bool]:
        return self.tier.is_in(table) & (table.c.start_ms == self.start_ms)

    def _select(self, query: Select[Any]) -> Sequence[Any]:
        return self.tier.rows(query.where(self._is_in(pieces)))


def _text_of(part: Part) -> str:
    return part if isinstance(part, str) else f"{min(part, 10**15 - 1):015}"


def _part_of(text: str) -> Part:
    return int(text) if text.isdecimal() else text
