"""An incident's evidence as a ZIP of plain files, in the layout that `xpulse why DIR` reads."""

import io
import json
import re
import zipfile
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from itertools import islice

from xpulse import __version__
from xpulse.formats.csv_cells import format_time
from xpulse.formats.csv_writing import CsvWriter
from xpulse.formats.kernel_log import logged_line
from xpulse.formats.readings_csv import Reading
from xpulse.model.errors import XpulseError
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.server.runs.record import RunRecord
from xpulse.server.runs.service import Runs
from xpulse.server.why.gathering import (
    engines_of,
    events_of,
    history_of,
    losses_of,
    printer_of,
    server_findings_of,
    stacks_of,
)
from xpulse.server.why.scope import Scope
from xpulse.store.samples.as_readings import readings_of
from xpulse.training.run import Run

MOST_BYTES = 200 << 20
_FIRST_LINES, _LAST_LINES = 2000, 100_000


def bundle_of(hub: Hub, scope: Scope) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in _files(hub, scope):
            archive.writestr(name, text.encode(errors="replace"))
            if packed.tell() > MOST_BYTES:
                raise XpulseError("why.error.large_bundle", limit_mib=MOST_BYTES >> 20)
    return packed.getvalue()


def file_name_of(scope: Scope) -> str:
    subject = re.sub(r"[^A-Za-z0-9.-]+", "_", scope.subject)[:60]
    return f"xpulse-{subject}-{datetime.fromtimestamp(scope.end_ms // 1000, timezone.utc):%Y%m%dT%H%MZ}.zip"


def _files(hub: Hub, scope: Scope) -> Iterator[tuple[str, str]]:
    about = {"subject": scope.subject, "start": format_time(scope.start_ms), "end": format_time(scope.end_ms)}
    marks = {"simulated": hub.is_simulated, "serving": bool(engines_of(hub, scope)), "xpulse": __version__}
    yield "bundle.json", json.dumps({"format": "xpulse-bundle", "version": 1, **about, **marks}, indent=1)
    yield "findings.json", server_findings_of(hub, scope).text()
    events = list(events_of(hub, scope))
    for node in scope.nodes:
        own = [event for at, event in events if at is node and event.time_ms]
        # The driver's fault codes come from no kernel log.
        codes = [
            Reading(one.time_ms or 0, node.name, one.place.device, "", {}, {"fault_code": one.fault.label or ""})
            for one in own
            if one.fault.kind == "ascend" and one.place.device
        ]
        yield f"{_folder(node.name)}/telemetry.csv", _telemetry(hub, scope, node, codes)
        times = [datetime.fromtimestamp((one.time_ms or 0) / 1000, timezone.utc) for one in own]
        if lines := [logged_line(time, node.name, one.place.quote or "") for time, one in zip(times, own, strict=True)]:
            yield f"{_folder(node.name)}/kernel.log", "".join(lines)
    for record in scope.runs:
        run = hub.service(Runs).readings(record)
        folder = f"{_folder(printer.name)}/" if (printer := printer_of(hub, scope, record, run)) else ""
        yield f"{folder}output-{record.id}.log", "".join(_dated_lines(hub.service(Runs), record, run))
    for stacks in stacks_of(hub, scope):
        yield f"{_folder(stacks.node or '')}/stacks-{stacks.pid}.json", stacks.text()


def _folder(node_name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", node_name)


def _telemetry(hub: Hub, scope: Scope, node: Node, codes: list[Reading]) -> str:
    history = list(history_of(hub, scope, node))
    series = [one.series for one in history]
    labels = {card.label: {"name": card.name or "", "bus_id": card.bus_id or ""} for card in node.devices()}
    writer = CsvWriter(
        text := io.StringIO(newline=""), {one.metric for one in series}, ("name", "bus_id", "health", "fault_code")
    )
    readings = readings_of(node.name, series, with_spreads=False)
    writer.write(replace(one, labels=labels.get(one.device or "", {})) for one in readings)
    writer.write(codes)
    losses = losses_of(scope, node, history).items()
    writer.write(Reading(last_ms, node.name, label, "", {}, {"health": "lost"}) for label, last_ms in losses)
    return text.getvalue()


def _dated_lines(runs: Runs, record: RunRecord, run: Run) -> Iterator[str]:
    """As `kubectl logs --timestamps` writes them, each with the time of the last reading or error at or before it."""
    columns = run.training.columns
    pairs = [*zip(columns.get("line", ()), columns.get("time", ()), strict=False)]
    pairs += [(crash.place.line or 0, crash.time or 0) for crash in run.crashes]
    times = {int(line): round(1000 * time_s) for line, time_s in pairs if line > 0 and 0 < time_s < 1e11}
    lines, time_ms = runs.lines(record, record.first_line), min(times.values(), default=0)
    for number, line in [*islice(lines, _FIRST_LINES), *deque(lines, _LAST_LINES)]:
        time_ms = times.get(number, time_ms)
        yield f"{format_time(time_ms)} {line}\n" if times else f"{line}\n"
