"""How servers that share the records take turns, and learn what the others changed. Alone, both do nothing."""

import contextlib
import time
import zlib
from collections.abc import Iterable, Iterator

import msgspec
from sqlalchemy import BigInteger, Column, Connection, Index, Integer, String, Table, Text, delete, func, insert, select

from xpulse.model.clock import now_ms
from xpulse.store.records.database import Records
from xpulse.store.records.schema import metadata

_KEPT_MS = 1_800_000
_AWAY_S = 600  # after which a follower may have missed some, even with clocks that disagree
_TURNS = 0x78706C73  # sets ours apart from other programs' locks in the same database

news = Table(
    "news",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("topic", String, nullable=False),
    Column("time_ms", BigInteger, nullable=False),
    Column("keys", Text, nullable=False),
    Index(None, "topic", "id"),
)


def take_turn(connection: Connection, name: str) -> None:
    """Until the transaction ends."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_TURNS}, {zlib.crc32(name.encode()) >> 1})")


def announce(connection: Connection, topic: str, keys: Iterable[str]) -> None:
    if (waiting := connection.info.get("news")) is not None:
        waiting.setdefault(topic, set()).update(keys)


@contextlib.contextmanager
def publishing(connection: Connection) -> Iterator[None]:
    """Last in its transaction and in turn, so that ids rise in the order of the commits and a follower skips none."""
    info = connection.info
    waiting: dict[str, set[str]] = info.setdefault("news", {})
    try:
        yield
    finally:
        info.pop("news", None)
    listed = {topic: msgspec.json.encode(keys).decode() for topic, keys in waiting.items() if keys}
    if listed:
        take_turn(connection, "news")
        rows = [{"topic": topic, "time_ms": now_ms(), "keys": keys} for topic, keys in listed.items()]
        connection.execute(insert(news), rows)


def forget_old_news(connection: Connection) -> None:
    connection.execute(delete(news).where(news.c.time_ms < now_ms() - _KEPT_MS))


class Follower:
    """For one thread at a time. Make it before loading what it is to keep up to date."""

    def __init__(self, records: Records, topic: str) -> None:
        self._topic, self._looked_at = topic, time.monotonic()
        with records.reading() as connection:
            self._seen: int = connection.scalar(select(func.max(news.c.id))) or 0

    @contextlib.contextmanager
    def changes(self, connection: Connection) -> Iterator[set[str] | None]:
        """The keys announced since the last block that did not raise, by this server too. None means any."""
        now, is_new = time.monotonic(), (news.c.topic == self._topic) & (news.c.id > self._seen)
        rows = connection.execute(select(news.c.id, news.c["keys"]).where(is_new)).all()
        keys = {key for _, listed in rows for key in msgspec.json.decode(listed)}
        yield None if now - self._looked_at > _AWAY_S else keys
        self._seen, self._looked_at = max((row.id for row in rows), default=self._seen), now
