"""Where one iteration ends and the next begins."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xpulse.traces.arrays import Ints, Mask, nearest, pick, sums
from xpulse.traces.columns import Spans
from xpulse.traces.frames import Frame, Layer, named, where
from xpulse.traces.nesting import Nesting

STEP_MARKER = re.compile(r"^ProfilerStep#(\d{1,15})$")
OPTIMIZER_STEP = re.compile(r"^Optimizer\.step#")
_NOT_A_LOOP = re.compile(r"(nccl|gloo|hccl|xccl):|enumerate\(DataLoader\)")
_MIN_REPEATS = 4


@dataclass(frozen=True)
class Steps:
    """Ordered and disjoint. Without the profiler's markers, steps are inferred and numbered from 1."""

    number: Ints
    start: Ints
    end: Ints
    source: Literal["markers", "optimizer", "repetition"] | None

    def __len__(self) -> int:
        return len(self.start)

    def index_at(self, time: Ints) -> Ints:
        """-1 outside every step."""
        index = np.searchsorted(self.start, time, "right") - 1
        return np.where(time < pick(self.end, index), index, -1)

    def worth(self, length_ns: int) -> float:
        """How many steps' worth of work a recording of this length holds."""
        if not len(self):
            return 0
        took = self.end - self.start
        if self.source == "markers":  # the profiler often ends on a stub of a step, which did no work
            return int((4 * took >= np.median(took)).sum())
        # Inferred steps lie between calls, so there is more work at either end. An end that outlasts every step is
        # start-up or shutdown, whose length says nothing of its work: then each call counts as one step.
        ends = int(self.start[0]), length_ns - int(self.end[-1])
        return len(self) + (1 if max(ends) > took.max() else sum(ends) / float(took.mean()))


def find_steps(frames: list[Frame], markers: Spans, host: Nesting) -> Steps:
    if len(markers):
        markers = markers[np.unique(markers.frame, return_index=True)[1]]
        markers = markers[np.argsort(markers.start, kind="stable")]
        number = np.array([int(frames[frame].name.partition("#")[2]) for frame in markers.frame.tolist()])
        end = np.minimum(markers.end, np.append(markers.start[1:], markers.end[-1]))
        return Steps(number, markers.start, end, "markers")

    spans = host.spans
    optimizer = _longest_repeated(host, named(frames, OPTIMIZER_STEP), at_least=3)
    if len(optimizer):
        return _between(spans.end[optimizer], "optimizer")
    # An inference loop calls one module again and again, whereas a model's layers each have a name of their own.
    loop = _longest_repeated(host, where(frames, _may_be_loop_body), _MIN_REPEATS, outermost_only=True)
    if len(loop) and 2 * (spans.end[loop].max() - spans.start[loop].min()) > spans.end.max():
        return _between(spans.start[loop], "repetition")
    none = np.zeros(0, np.int64)
    return Steps(none, none, none, None)


def _may_be_loop_body(frame: Frame) -> bool:
    return frame.name.startswith("nn.Module: ") or (
        frame.layer == Layer.ANNOTATION and not _NOT_A_LOOP.match(frame.name)
    )


def _longest_repeated(host: Nesting, candidates: Mask, at_least: int, outermost_only: bool = False) -> Ints:
    """The spans of the candidate frame that repeats and takes the most time."""
    spans, wanted = host.spans, candidates[host.spans.frame]
    if outermost_only and wanted.any():
        wanted &= pick(nearest(host.parent, wanted), host.parent) < 0
    rows = np.flatnonzero(wanted)
    repeats = np.bincount(spans.frame[rows], minlength=len(candidates)) >= at_least
    time = sums(spans.frame[rows], spans.end[rows] - spans.start[rows], len(candidates)) * repeats
    return rows[spans.frame[rows] == time.argmax()] if time.any() else rows[:0]


def _between(edges: Ints, source: Literal["optimizer", "repetition"]) -> Steps:
    edges = np.unique(edges)
    return Steps(np.arange(1, len(edges)), edges[:-1], edges[1:], source)
