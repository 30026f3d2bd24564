"""The columns of the tables of cards and of processes."""

from rich.text import Text

from xpulse.cli.cards import cells
from xpulse.cli.cards.layout import Column
from xpulse.cli.language import say
from xpulse.model.metrics import CPU_THROTTLED, MEMORY_OF_LIMIT, METRICS
from xpulse.model.readings import NodeReading, Worker

RANK_OF_BUS = 8
_IN_MAIN_TABLE = {"temperature_c", "utilization_pct", "memory_used_mib", "memory_total_mib", "power_w", "power_limit_w"}
_WORKER_COLUMNS = {
    "worker_cpu_pct": 3,
    CPU_THROTTLED: 5,
    "worker_memory_mib": 4,
    MEMORY_OF_LIMIT: 5,
    "worker_read_mib_s": 6,
    "worker_write_mib_s": 6,
}


def card_columns(reading: NodeReading) -> list[Column]:
    """A column that no card has a value for is left out, unless it is one of the four that people look for."""
    devices = reading.devices

    def column(name: str, values: list[Text], rank: int, *, is_number: bool = True) -> Column:
        return Column(say(f"cards.column.{name}"), values, rank, is_number)

    names = [cells.plain((device.name or "").removeprefix("NVIDIA ")) for device in devices]
    columns = [
        column("card", [Text(cells.label(device, reading), "bold") for device in devices], 0, is_number=False),
        Column(say("cards.column.model"), names, 5, least_width=11),
        column("health", [cells.health(device) for device in devices], 0, is_number=False),
        column("temperature_c", [cells.temperature(device) for device in devices], 1),
        column("utilization_pct", [cells.quantity(device.metrics, "utilization_pct") for device in devices], 1),
        column("memory_used_mib", [cells.memory(device) for device in devices], 2),
        column("power_w", [cells.power(device) for device in devices], 3),
    ]
    if any("clock_mhz" in device.metrics for device in devices):
        columns.append(column("clock_mhz", [cells.clock(device) for device in devices], 6))
    for name in ("sm_activity_pct", "tensor_activity_pct"):
        if any(name in device.metrics for device in devices):
            columns.append(column(name, [cells.quantity(device.metrics, name) for device in devices], 7))
    if any(device.processes for device in devices):
        columns.append(column("owner", [cells.owners(device, reading) for device in devices], 4, is_number=False))
    if any(device.bus_id for device in devices):
        columns.append(
            column("bus", [cells.plain(device.bus_id, "dim") for device in devices], RANK_OF_BUS, is_number=False)
        )
    return columns


def process_columns(reading: NodeReading) -> list[Column]:
    """A row per process and card."""
    by_pid = {worker.pid: worker for worker in reading.workers}
    rows = [(d, p, by_pid.get(p.pid) or Worker(p.pid, 0)) for d in reading.devices for p in d.processes]
    memory = [{} if p.memory_mib is None else {"memory_used_mib": p.memory_mib} for _, p, _ in rows]
    columns = [
        Column(say("cards.column.card"), [Text(cells.label(device, reading), "bold") for device, _, _ in rows], 0),
        Column("PID", [Text(str(process.pid)) for _, process, _ in rows], 0, True),
    ]
    if any(worker.user for _, _, worker in rows):
        columns.append(Column(say("cards.column.user"), [cells.plain(worker.user) for _, _, worker in rows], 1))
    columns.append(
        Column(say("cards.column.card_memory"), [cells.quantity(m, "memory_used_mib") for m in memory], 2, True)
    )
    for name, rank in _WORKER_COLUMNS.items():
        if any(name in worker.metrics for _, _, worker in rows):
            values = [cells.quantity(worker.metrics, name) for _, _, worker in rows]
            columns.append(Column(say(f"cards.column.{name}"), values, rank, True))
    commands = [cells.plain(worker.command or process.name) for _, process, worker in rows]
    return [*columns, Column(say("cards.column.command"), commands, 2, least_width=20)]


def detail_tables(reading: NodeReading, width: int) -> list[list[Column]]:
    """Every other metric, a row each, with a column per card: in as many tables as the width takes."""
    names = [name for name in METRICS if name not in _IN_MAIN_TABLE and any(name in d.metrics for d in reading.devices)]
    first = Column("", [Text(say(f"metrics.{name}")) for name in names], 0)
    tables: list[list[Column]] = []
    room = 0
    for device in reading.devices if names else ():
        reasons = "+".join(say(f"cards.throttle.{reason}") for reason in cells.throttle_reasons(device))
        values = [
            Text(reasons or say("cards.throttle.none"))
            if name == "throttle_reasons" and name in device.metrics
            else cells.quantity(device.metrics, name)
            for name in names
        ]
        column = Column(cells.label(device, reading), values, 0, True)
        if (room := room - column.width - 2) < 0:
            tables.append([first])
            room = width - first.width - column.width - 2
        tables[-1].append(column)
    return tables
