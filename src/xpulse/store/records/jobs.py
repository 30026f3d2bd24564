"""Jobs, the intervals in which they held cards, their workers, and what each owner used in each hour."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Float,
    Index,
    String,
    Table,
    func,
    select,
)

from xpulse.store.records.schema import metadata

USAGE = ("measured_s", "idle_s", "load_s", "powered_s", "energy_j")

jobs = Table(
    "jobs",
    metadata,
    Column("id", String, primary_key=True),
    Column("key", String, nullable=False, index=True),
    Column("launcher", String, nullable=False),
    Column("started_ms", BigInteger, nullable=False),
    Column("ended_ms", BigInteger, index=True),
    Column("name", String),
    Column("owner", String),
    Column("command", String),
    Column("launcher_id", String),
    Column("world_size", BigInteger),
)
holds = Table(
    "job_holds",
    metadata,
    Column("job", String, primary_key=True),
    Column("node", String, primary_key=True),
    Column("slot", String, primary_key=True),
    Column("since_ms", BigInteger, primary_key=True),
    Column("until_ms", BigInteger, index=True),
    Column("is_allocated", Boolean, nullable=False),
    Column("counted_ms", BigInteger, index=True),  # how far its usage is added up; null once all of it is
    Column("idle_streak_s", Float, nullable=False),
    *(Column(name, Float, nullable=False) for name in USAGE),
    Index("ix_job_holds_node_until_ms", "node", "until_ms"),
)
workers = Table(
    "job_workers",
    metadata,
    Column("job", String, primary_key=True),
    Column("node", String, primary_key=True),
    Column("pid", BigInteger, primary_key=True),
    Column("started_ms", BigInteger, primary_key=True),
    Column("until_ms", BigInteger, index=True),
    Column("slots", String, nullable=False),
    Column("rank", BigInteger),
    Column("local_rank", BigInteger),
    Column("container", String),
    Column("container_pid", BigInteger),
)
owner_hours = Table(
    "owner_hours",
    metadata,
    Column("hour_ms", BigInteger, primary_key=True),
    Column("owner", String, primary_key=True),  # empty where it is not known
    *(Column(name, Float, nullable=False) for name in USAGE),
)


@dataclass(frozen=True)
class Job:
    id: str
    key: str
    launcher: str
    started_ms: int
    ended_ms: int | None = None
    name: str | None = None
    owner: str | None = None
    command: str | None = None
    launcher_id: str | None = None
    world_size: int | None = None


@dataclass(frozen=True)
class Hold:
    """A job has a card. `node` is the node's key. `is_allocated` means that a scheduler said so."""

    job: str
    node: str
    slot: str
    since_ms: int
    until_ms: int | None = None
    is_allocated: bool = False


@dataclass(frozen=True)
class JobWorker:
    job: str
    node: str
    pid: int
    started_ms: int
    until_ms: int | None
    slots: str  # separated by spaces
    rank: int | None = None
    local_rank: int | None = None
    container: str | None = None
    container_pid: int | None = None

    @property
    def entity(self) -> str:
        """The entity of its series."""
        return f"{self.pid}@{self.started_ms}"


def node_of_rank(workers: Iterable[JobWorker], rank: int | None) -> str:
    """Its key, or "". Any of a job's nodes may send the log that they share, so only a rank says whose an error is."""
    return next((one.node for one in workers if rank is not None and one.rank == rank), "")


@dataclass(frozen=True)
class Usage:
    """In card-seconds, of which a shared card gives each tenant an equal part. `load_s` is weighted by utilisation."""

    measured_s: float = 0
    idle_s: float = 0
    load_s: float = 0
    powered_s: float = 0
    energy_j: float = 0

    @property
    def card_hours(self) -> float | None:
        return self.measured_s / 3600 if self.measured_s else None

    @property
    def idle_card_hours(self) -> float | None:
        return self.idle_s / 3600 if self.measured_s else None

    @property
    def utilization_pct(self) -> float | None:
        return 100 * self.load_s / self.measured_s if self.measured_s else None

    @property
    def energy_kwh(self) -> float | None:
        return self.energy_j / 3.6e6 if self.powered_s else None


def find_jobs(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Job]:
    """The newest first."""
    query = select(jobs).where(*conditions).order_by(jobs.c.started_ms.desc()).limit(limit)
    return [Job(*row) for row in connection.execute(query)]


def find_holds(connection: Connection, *conditions: ColumnElement[bool]) -> list[Hold]:
    columns = (holds.c[name] for name in Hold.__dataclass_fields__)
    return [Hold(*row) for row in connection.execute(select(*columns).where(*conditions))]


def find_workers(connection: Connection, *conditions: ColumnElement[bool]) -> list[JobWorker]:
    return [JobWorker(*row) for row in connection.execute(select(workers).where(*conditions))]


def held_during(start_ms: int, end_ms: int) -> ColumnElement[bool]:
    return (holds.c.since_ms <= end_ms) & (holds.c.until_ms.is_(None) | (holds.c.until_ms > start_ms))


def usage_by_owner(connection: Connection, start_ms: int, end_ms: int) -> dict[str | None, Usage]:
    """Of the whole hours that touch the range."""
    hour = owner_hours.c.hour_ms
    query = select(owner_hours.c.owner, *(func.sum(owner_hours.c[name]) for name in USAGE))
    rows = connection.execute(query.where(hour > start_ms - 3_600_000, hour < end_ms).group_by(owner_hours.c.owner))
    return {owner or None: Usage(*sums) for owner, *sums in rows}
