"""What only a server can find out, and the file in which a bundle carries it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from xpulse.diagnosis.evidence import Alarm, Evidence, Worker
from xpulse.formats.json_text import dumps, plain
from xpulse.formats.text import read_text
from xpulse.model.catalogue import LANGUAGES, has
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding
from xpulse.traces.report import Report
from xpulse.traces.tables import Summary

_LARGEST_BYTES = 16 << 20


@dataclass(frozen=True)
class Profiled:
    """A node's newest profile of the job."""

    label: str
    rank: int | None
    findings: Sequence[Finding]


@dataclass(frozen=True)
class Placement:
    rank: int | None
    node: str | None
    pid: int
    device: str | None


@dataclass(frozen=True, kw_only=True)
class ServerFindings:
    format: Literal["xpulse-findings"] = "xpulse-findings"
    version: Literal[1] = 1
    requests: Finding | None = None
    profiles: Sequence[Profiled] = ()
    alerts: Sequence[Alarm] = ()
    workers: Sequence[Placement] = ()

    def __iter__(self) -> Iterator[Finding]:
        yield from (alarm.finding for alarm in self.alerts)
        yield from filter(None, [self.requests])
        yield from (finding for profile in self.profiles for finding in profile.findings)

    def add_to(self, evidence: Evidence) -> None:
        evidence.requests = self.requests or evidence.requests
        evidence.alarms += self.alerts
        evidence.traces += [
            Report(one.label, Summary(None), list(one.findings), rank=one.rank) for one in self.profiles
        ]
        known = {(worker.node, worker.pid): worker for worker in evidence.workers}
        for one in self.workers:
            if worker := known.get((one.node, one.pid)):  # by its stacks
                worker.rank, worker.device = worker.rank if one.rank is None else one.rank, one.device
            else:
                evidence.workers.append(Worker(one.rank, one.node, one.pid, one.device))

    def text(self) -> str:
        """`words` is for a reader who has no xpulse."""
        words = [f"{one.render('title', 'en')}: {one.render('evidence', 'en')}" for one in self]
        return dumps({**plain(self), "words": words})


def read_server_findings(path: Path) -> ServerFindings:
    with contextlib.suppress(msgspec.DecodeError, RecursionError, OverflowError):
        findings = msgspec.json.decode(read_text(path, _LARGEST_BYTES), type=ServerFindings)
        if all(map(_can_be_worded, findings)):
            return findings
    raise XpulseError("why.unseen.bad_findings", path=str(path))


def _can_be_worded(finding: Finding) -> bool:
    """Tried here, so that a bad one does not stop the verdict later."""
    return has(finding.part("title").key) and all(finding.to_json(language) for language in LANGUAGES)
