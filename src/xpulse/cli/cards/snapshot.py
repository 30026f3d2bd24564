"""Every card once, from this machine or from a saved table or scrape. It does not import Typer."""

import importlib
import sys
from pathlib import Path
from typing import Any

from xpulse.cli.cards.options import known_cards_in, node_name
from xpulse.cli.language import current, say
from xpulse.cli.output import print_json
from xpulse.formats.settings_file import load_settings
from xpulse.model.errors import XpulseError
from xpulse.model.readings import Device, NodeReading, SourceStatus
from xpulse.settings import Settings


def show(
    saved: Path | None = None,
    node: str | None = None,
    data: Path | None = None,
    config: Path | None = None,
    *,
    details: bool = False,
    as_json: bool = False,
) -> None:
    settings = load_settings(config)
    if saved:
        node, reading = _read_saved(saved, node, settings)
    else:
        node, reading = node or node_name(settings), read_live(settings, data, details, for_table=not as_json)
    if as_json:
        print_json(to_json(node, reading))
    else:
        from xpulse.cli.cards.report import print_reading

        print_reading(reading, node or str(saved), with_details=details)


def read_live(
    settings: Settings, data: Path | None = None, details: bool = False, *, for_table: bool = False
) -> NodeReading:
    from xpulse.sources.collector import Collector

    with Collector(settings.sources, known_cards_in(data), read_only=True) as collector:
        collector.begin("full" if details else "once")
        if for_table:
            importlib.import_module("xpulse.cli.cards.report")  # Rich loads while the drivers work
        return collector.finish()


def _read_saved(path: Path, node: str | None, settings: Settings) -> tuple[str | None, NodeReading]:
    from xpulse.formats.text import read_text
    from xpulse.sources.ascend.saved import MAX_BYTES, read_saved
    from xpulse.sources.cards import with_rated_power
    from xpulse.sources.exporters import cards_by_node

    text = read_text(path, MAX_BYTES)
    if scraped := cards_by_node(text):
        names = sorted(filter(None, scraped))
        if node and names and node not in names:
            raise XpulseError("sources.no_scraped_node", path=str(path), name=node, known=names[:50])
        if not node and len(names) > 1:
            print(say("sources.many_scraped_nodes", count=len(names), name=names[0]), file=sys.stderr)
        node = node or next(iter(names), None)
        devices = scraped[node if names else None]
        status = SourceStatus(devices[0].vendor, "ok")
    else:
        devices, status, table_count = read_saved(path, text)
        if table_count > 1:
            print(say("cards.many_tables", count=table_count), file=sys.stderr)
    rated = tuple(with_rated_power(device, settings.sources.rated_power_w) for device in devices)
    return node, NodeReading(0, rated, sources=(status,))


def to_json(node: str | None, reading: NodeReading) -> dict[str, Any]:
    errors = [_error_json(status) for status in reading.sources if status.is_failing]
    return {"node": node, "devices": [_device_json(d, reading) for d in reading.devices], "errors": errors}


def _device_json(device: Device, reading: NodeReading) -> dict[str, Any]:
    workers = {worker.pid: worker for worker in reading.workers}
    fields: dict[str, Any] = device.to_json() | {"missing": dict(device.missing)}
    for process in fields["processes"]:
        worker = workers.get(process["pid"])
        process.update(user=worker and worker.user, command=worker and worker.command)
    return fields


def _error_json(status: SourceStatus) -> dict[str, Any]:
    return {
        "source": status.source,
        "state": status.state,
        "detail": status.detail and status.detail.render(current()),
        "remedy": status.remedy and status.remedy.render(current()),
    }
