"""`xpulse import`: reads recordings into the history. A running server stores them; otherwise this command does."""

import contextlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xpulse.cli import options
from xpulse.cli.language import say
from xpulse.cli.output import print_json
from xpulse.formats.csv_cells import format_time, parse_zone
from xpulse.formats.data_folder import data_folder, folder_error, locked
from xpulse.formats.filesystem import network_filesystem_of
from xpulse.formats.readings_csv import CsvReadings
from xpulse.model.catalogue import Message, message
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems

if TYPE_CHECKING:
    from xpulse.store.importing import Staging
    from xpulse.store.samples.inbox import Delivery

_PATIENCE_S = 180  # for one part; a large fleet's server may be rolling up an hour


def command(
    files: Annotated[list[Path], typer.Argument(metavar="CSV...", help=say("transfer.option.files"))],
    node: Annotated[str | None, typer.Option("--node", metavar="NAME", help=say("transfer.option.node"))] = None,
    zone: Annotated[str | None, typer.Option("--zone", metavar="ZONE", help=say("transfer.option.zone"))] = None,
    columns: Annotated[str, typer.Option("--columns", metavar="A,B", help=say("transfer.option.columns"))] = "",
    data: options.Data = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    from xpulse.store.importing import Staging
    from xpulse.store.onlooker import known_nodes
    from xpulse.store.samples.inbox import Delivery

    folder, time_zone = data_folder(data), parse_zone(zone) if zone else None
    _prepare(folder)
    staging, warnings = Staging(delivery := Delivery(folder), known_nodes(folder)), []
    with delivery.filling():
        for path in (path for given in files for path in _recordings_in(given)):
            recording = CsvReadings(path, zone=time_zone, columns=columns.split(",") if columns else None)
            _stage(recording, node, staging)
            warnings += recording.warnings()
        staging.flush()
        if not staging.samples:
            raise XpulseError("transfer.no_values")
    if staging.left_out:
        warnings.append(message("transfer.left_out", count=staging.left_out))
    _warn(warnings)
    if not (is_stored := _see_stored(folder, delivery)):
        _warn([message("transfer.queued", path=str(folder))])
    nodes = sorted(staging.nodes)
    if as_json:
        times = {"start": staging.start_ms, "end": staging.end_ms}
        print_json({"samples": staging.samples, "nodes": nodes, **times, "stored": is_stored})
    elif is_stored:
        start, end = format_time(staging.start_ms), format_time(staging.end_ms)
        shown = nodes if len(nodes) <= 10 else [*nodes[:10], "…"]
        print(say("transfer.imported", samples=staging.samples, nodes=shown, start=start, end=end))


def _prepare(folder: Path) -> None:
    if kind := network_filesystem_of(folder):
        raise XpulseError("store.network", path=str(folder), kind=kind)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise folder_error(folder, error) from None


def _recordings_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if found := sorted(one for one in path.rglob("[!.]*") if one.name.lower().endswith((".csv", ".csv.gz"))):
        return found
    raise XpulseError("transfer.no_files", path=str(path))


def _stage(recording: CsvReadings, node: str | None, staging: "Staging") -> None:
    stem = Path(recording.path.removesuffix(".gz")).stem.encode(errors="replace").decode()
    named = set()
    for reading in recording:
        named.add(reading.node)
        if node and len(named) > 1:
            raise XpulseError("transfer.several_nodes", path=recording.path)
        staging.add(node or reading.node or ("stdin" if stem == "-" else stem), reading)


def _see_stored(folder: Path, delivery: "Delivery") -> bool:
    left, deadline = 0, 0.0
    while now_left := delivery.parts_left():
        if now_left != left:
            left, deadline = now_left, time.monotonic() + _PATIENCE_S
        elif time.monotonic() > deadline:
            return False
        try:
            _store_here(folder)
        except XpulseError as error:
            if error.message.key != "store.in_use":
                raise
            time.sleep(0.2)
    return True


def _store_here(folder: Path) -> None:
    from xpulse.settings.storage import StorageSettings
    from xpulse.store.engines import Engines
    from xpulse.store.importing import Destination
    from xpulse.store.records.nodes import load_nodes
    from xpulse.store.samples.inbox import waiting_parts

    problems, engines = Problems(), Engines.of(folder)
    with locked(folder), contextlib.closing(engines.open_records(problems)) as records:
        records.reach()
        with records.reading() as connection:
            known = {record.name: record for record in load_nodes(connection)}
        samples = engines.open_samples(
            problems, StorageSettings(), lambda: {one.key: one.name for one in [*known.values()]}
        )
        with contextlib.closing(samples):
            destination = Destination(samples, records, problems, known.get, lambda new: known.update({new.name: new}))
            for path in waiting_parts(folder):
                destination.take(path, time.time_ns() // 1_000_000, lambda work, *arguments: work(*arguments))


def _warn(warnings: list[Message]) -> None:
    for warning in warnings:
        print(f"xpulse: {say(warning.key, **warning.params)}", file=sys.stderr)
