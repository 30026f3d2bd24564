"""Walks a folder and gives each file to its reader. One that cannot be read is named, and stops nothing."""

import json
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone, tzinfo
from functools import cached_property
from pathlib import Path

from xpulse.capture.standstill import read_stacks_file
from xpulse.diagnosis.evidence import Event, Evidence, Log, Node, Worker
from xpulse.diagnosis.folder.columns import read_recording
from xpulse.diagnosis.folder.kinds import Kind, kind_of
from xpulse.diagnosis.folder.naming import NodeNames
from xpulse.diagnosis.folder.tracks import Recording, add_tracks, refuse_past_tracks
from xpulse.diagnosis.folder.unpacking import as_packed, unpacked
from xpulse.diagnosis.server_findings import ServerFindings, read_server_findings
from xpulse.formats.collective_files import read_collective_files
from xpulse.formats.kernel_log import KernelLog, LoggedFault
from xpulse.formats.text import read_blocks, read_text
from xpulse.model.catalogue import message
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Place
from xpulse.traces.analysis import analyse
from xpulse.traces.ranks import RankMerger
from xpulse.training.files import read_run

MAX_FILES = 20_000
MAX_DEPTH = 8
MAX_READINGS = 100_000_000
_MOST_EVENTS = 5000  # of one kernel log: its newest
_MOST_NOTES = 12
_SKIPPED_FOLDERS = ("site-packages", "node_modules", "__pycache__", "__MACOSX")
_NOT_A_RECORDING = (
    "csv.not_a_recording",
    "csv.no_header",
    "csv.no_time",
    "csv.no_metrics",
    "csv.long_line",
    "csv.empty",
)


def read_folder(path: Path) -> Evidence:
    """A single file or a ZIP file will do too. Raises XpulseError if nothing there is evidence."""
    with unpacked(path, MAX_FILES) as readable:
        try:
            evidence = _Reader(readable).read()
        except XpulseError as error:
            refusal = as_packed(error.message, readable, path)
            raise XpulseError(refusal.key, **refusal.params) from None
    evidence.unseen = [as_packed(note, readable, path) for note in evidence.unseen]
    return evidence


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_folder = os.path.isdir(path)  # noqa: PTH112  (Path's raises on an overlong name)
        self._root = path if self._is_folder else path.parent
        self._evidence = Evidence(subject=Path(os.path.abspath(path)).name)  # noqa: PTH100  (resolve follows links)
        self._readings = self._tracks = 0
        self._recordings: dict[Path, Recording] = {}
        self._kernel_logs: dict[Path, list[LoggedFault]] = {}
        self._stated: dict[Path, set[str]] = {}
        self._recorded_in: dict[Path, set[str]] = {}  # by folder, the nodes that its recordings name
        self._later: dict[Path, Kind] = {}
        self._zones: dict[str | None, tzinfo] = {}
        self._traces = RankMerger()
        self._collective_files: list[Path] = []
        self._findings: list[ServerFindings] = []

    def read(self) -> Evidence:
        evidence = self._evidence
        # Recordings and kernel logs come first: they name the nodes, and the zone of the logs beside them.
        for file in self._files():
            self._attempt(file, None)
        self._names = NodeNames(self._root, [*self._recordings, *self._kernel_logs, *self._later], self._stated)
        for file, recording in self._recordings.items():
            self._add_recording(file, recording)
        for file, kind in self._later.items():
            self._attempt(file, kind)
        for file, faults in self._kernel_logs.items():
            self._add_events(file, faults)
        if len(self._traces):
            evidence.traces = evidence.traces if len(self._traces) == 1 else [self._traces.report(evidence.subject)]
        for findings in self._findings:
            findings.add_to(evidence)
        self._add_collectives()
        if not evidence.is_training and not self._findings:
            evidence.unseen.append(message("why.unseen.requests"))
        if not self._has_evidence():
            raise XpulseError("why.error.no_evidence", path=str(self._path), reasons=evidence.unseen[:3] or "")
        evidence.zone = self._zone(None)
        if (extra := len(evidence.unseen) - _MOST_NOTES) > 0:
            evidence.unseen[_MOST_NOTES:] = [message("why.unseen.more", count=extra)]
        return evidence

    def _has_evidence(self) -> bool:
        evidence = self._evidence
        has_logs = any(log.run.is_training_log or log.run.crashes for log in evidence.logs)
        return bool(
            self._recordings
            or self._kernel_logs
            or has_logs
            or evidence.traces
            or evidence.workers
            or evidence.collectives
            or evidence.alarms
        )

    def _files(self) -> Iterator[Path]:
        if not self._is_folder:
            yield self._path
            return
        count = 0
        for parent, folders, names in os.walk(self._root, onerror=self._note_unreadable, followlinks=False):
            count += len(names) + 1
            if count > MAX_FILES:
                raise XpulseError("why.error.too_many_files", path=str(self._path), limit=MAX_FILES)
            folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS)
            if folders and len(Path(parent).relative_to(self._root).parts) >= MAX_DEPTH:
                self._evidence.unseen.append(message("why.unseen.too_deep", path=parent, limit=MAX_DEPTH))
                folders.clear()
            files = (Path(parent, name) for name in sorted(names) if name[0] != "." and name != "Thumbs.db")
            yield from filter(os.path.isfile, files)  # a named pipe would block for ever

    def _note_unreadable(self, error: OSError) -> None:
        self._evidence.unseen.append(message("files.unreadable", path=error.filename, reason=error.strerror))

    def _attempt(self, file: Path, kind: Kind | None) -> None:
        try:
            self._sort(file) if kind is None else self._read_later(file, kind)
        except XpulseError as error:
            if not self._is_folder or error.message.key.startswith("why.error"):
                raise
            self._evidence.unseen.append(error.message)

    def _sort(self, file: Path) -> None:
        kind, host = kind_of(file)
        if kind == "kernel":
            self._read_kernel_log(file)
            self._stated[file] = {host} if host and host != "localhost" else set()
        elif kind == "manifest":
            self._read_manifest(file)
        elif kind == "findings":
            self._findings.append(read_server_findings(file))
        elif kind not in ("empty", "binary", "source") and not (kind == "text" and self._read_recording(file)):
            self._later[file] = kind

    def _read_recording(self, file: Path) -> bool:
        try:
            recording = read_recording(file, self._spend)
        except XpulseError as error:
            if error.message.key in _NOT_A_RECORDING:
                return False
            raise
        self._recordings[file] = recording
        self._tracks += len(recording.tracks)
        refuse_past_tracks(self._tracks)
        self._stated[file] = {node for node, _, _ in recording.tracks if node}
        self._recorded_in.setdefault(file.parent, set()).update(self._stated[file])
        self._evidence.unseen += [note for note in recording.warnings if note.key != "csv.ignored"]
        return True

    def _spend(self, readings: int) -> None:
        self._readings += readings
        if self._readings > MAX_READINGS:
            raise XpulseError("why.error.too_many_readings", path=str(self._path), limit=MAX_READINGS)

    def _read_kernel_log(self, file: Path) -> None:
        log = KernelLog(file)
        self._kernel_logs[file] = list(deque(log, _MOST_EVENTS))
        self._evidence.unseen += filter(None, [log.damage])

    def _read_manifest(self, file: Path) -> None:
        try:
            manifest = json.loads(read_text(file, 1 << 20))
            self._evidence.is_simulated |= manifest.get("simulated") is True
            self._evidence.is_training &= manifest.get("serving") is not True
        except (ValueError, AttributeError, RecursionError):
            raise XpulseError("why.unseen.bad_manifest", path=str(file)) from None

    def _read_later(self, file: Path, kind: Kind) -> None:
        if kind == "trace":
            report = analyse(file, label=self._label(file))
            self._traces.add(report)
            self._evidence.traces = [report]
        elif kind == "dump":
            self._collective_files.append(file)
        elif kind == "stacks":
            stacks = read_stacks_file(file)
            node = stacks.node or self._node_name(file)
            self._evidence.workers.append(Worker(stacks.rank, node, stacks.pid, snapshots=list(stacks.snapshots)))
        else:
            node = self._node_name(file)
            run = read_run(read_blocks(file), self._label(file), self._zone(node))
            if kind == "dmesg" and not (len(run.training) or len(run.progress)):
                self._read_kernel_log(file)
            else:
                self._evidence.logs.append(Log(run, node))
                if "file_damaged" in run.notices:
                    self._evidence.unseen.append(message("log_setup.file-damaged.evidence", file=str(file)))
                if any(crash.cause == "collective-timeout" for crash in run.crashes):
                    self._collective_files.append(file)
                if node and (run.is_training_log or run.crashes):
                    self._evidence.node(node)

    def _label(self, file: Path) -> str:
        return file.relative_to(self._root).as_posix()

    def _node_name(self, file: Path) -> str | None:
        nodes = self._evidence.nodes
        return self._names.of(file) or (next(iter(nodes)) if len(nodes) == 1 else None)

    def _zone(self, node: str | None) -> tzinfo | None:
        logged = (one.time.tzinfo for faults in self._kernel_logs.values() for one in faults if one.time)
        return self._zones.get(node) or next(iter(self._zones.values()), None) or next(filter(None, logged), None)

    def _add_recording(self, file: Path, recording: Recording) -> None:
        unnamed = self._names.of(file) or self._evidence.subject.partition(".")[0]
        if unnamed in self._evidence.nodes and _repeats(self._evidence.nodes[unnamed], recording):
            unnamed = file.name.partition(".")[0]  # two nodes' files, side by side
        add_tracks(self._evidence, recording, unnamed)
        for name, _, _ in recording.tracks:
            if recording.zone:
                self._zones.setdefault(name or unnamed, recording.zone)

    def _add_collectives(self) -> None:
        evidence, found = self._evidence, read_collective_files(self._collective_files)
        evidence.unseen += found.problems
        placed = {worker.rank for worker in evidence.workers}
        for record in found.records:
            file = Path(record.source) if record.source else None
            is_inside = file in self._later
            evidence.collectives.append(replace(record, source=self._label(file)) if file and is_inside else record)
            node = self._names.of(file) if file and is_inside and record.is_whole else None
            if node in evidence.nodes and record.rank not in placed:
                evidence.workers.append(Worker(record.rank, node))

    def _add_events(self, file: Path, faults: list[LoggedFault]) -> None:
        # A folder's name, or a recording beside the file, outranks the host name in its lines: it may be a long form.
        beside = set(self._recorded_in.get(file.parent, ()))
        own = next(iter(self._stated.get(file, ())), None)
        name = beside.pop() if len(beside) == 1 and file.parent != self._root else own or self._node_name(file)
        node = self._evidence.node(name or self._evidence.subject.partition(".")[0])
        node.has_kernel_log = True
        zone = self._zone(node.name) or datetime.now(timezone.utc).astimezone().tzinfo or timezone.utc
        near_ms = self._latest_ms or round(1000 * file.stat().st_mtime)
        for logged in faults:
            place = Place(file=self._label(file), line=logged.line, quote=logged.text[:400])
            node.events.append(Event(logged.epoch_ms(zone, near_ms), logged.fault, place))

    @cached_property
    def _latest_ms(self) -> int | None:
        """For the year that syslog leaves out."""
        tables = (
            table
            for node in self._evidence.nodes.values()
            for table in (node.host, *(c.metrics for c in node.cards.values()))
        )
        read = (int(series.times[-1]) for table in tables for series in table.values() if series)
        logged = (
            round(1000 * time)
            for log in self._evidence.logs
            for time in log.run.curve("time").values[-1:]
            if 0 < time < 1e11
        )
        return next(read, None) or next(logged, None)


def _repeats(node: Node, recording: Recording) -> bool:
    """Whether it has readings of the same card and metric for the same time."""
    for (name, device, _), track in recording.tracks.items():
        if name is None and device in node.cards:
            for metric, pieces in track.pieces.items():
                if len(node.cards[device or ""].metrics[metric].between(pieces[0][0][0], pieces[-1][0][-1])) > 2:
                    return True
    return False
