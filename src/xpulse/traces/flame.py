"""A flame graph as parallel arrays, and what can be done with one that needs no trace."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from xpulse.traces.arrays import Ints, depths, fold, groups, nearest, pick, sums
from xpulse.traces.frames import SMALLER, Frame
from xpulse.traces.moments import Moments

Mode = Literal["device", "cpu", "allocated", "held", "copied", "operands"]
MODES: tuple[Mode, ...] = ("device", "cpu", "allocated", "held", "copied", "operands")
TIME_MODES: tuple[Mode, ...] = ("device", "cpu")
_FOLDED_SAFE = {ord(";"): ",", **dict.fromkeys([*range(32), 0x85, 0x2028, 0x2029], " ")}


@dataclass(frozen=True)
class FlameGraph:
    """A node's parent comes before it. `value` is a node's own nanoseconds or bytes, without its children's."""

    frames: Sequence[Frame]
    parent: Ints
    frame: Ints
    value: Ints
    busy: Ints | None = None  # for graphs of traffic: the nanoseconds that each node's own bytes took
    moments: Moments | None = field(default=None, repr=False)  # when the values arose, for picking a range

    @classmethod
    def from_stacks(cls, stacks: Iterable[tuple[Sequence[Frame], int]]) -> "FlameGraph":
        numbers: dict[Frame, int] = {}
        nodes: dict[tuple[int, int], int] = {}
        leaves, values = [], []
        for stack, value in stacks:
            node = -1
            for frame in stack:
                node = nodes.setdefault((node, numbers.setdefault(frame, len(numbers))), len(nodes))
            if node >= 0 and value > 0:
                leaves.append(node)
                values.append(value)
        parent, label = np.array(list(nodes), np.int32).reshape(-1, 2).T
        own = sums(np.array(leaves, np.int64), np.array(values, np.int64), len(nodes))
        return cls(list(numbers), parent, label, own)

    @classmethod
    def merged(cls, graphs: Sequence["FlameGraph"]) -> "FlameGraph":
        return overlay(graphs)[0]

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def total(self) -> int:
        return int(self.value.sum())

    @cached_property
    def totals(self) -> Ints:
        """Each node's value with its descendants'."""
        totals = self.value.astype(np.int64)
        for depth, level in reversed(list(groups(depths(self.parent)))):
            if depth:
                np.add.at(totals, self.parent[level], totals[level])
        return totals

    def stacks(self) -> Iterator[tuple[list[int], int]]:
        """Each node that has a value of its own: its frames' numbers, outermost first, and that value."""
        parents, frames = self.parent.tolist(), self.frame.tolist()
        for leaf in np.flatnonzero(self.value).tolist():
            stack, node = [], leaf
            while node >= 0:
                stack.append(frames[node])
                node = parents[node]
            yield stack[::-1], int(self.value[leaf])

    def folded(self, root: str | None = None) -> str:
        names = [frame.name.translate(_FOLDED_SAFE) for frame in self.frames]
        prefix = f"{root.translate(_FOLDED_SAFE)};" if root else ""
        return "".join(
            sorted(f"{prefix}{';'.join(names[f] for f in stack)} {value}\n" for stack, value in self.stacks())
        )

    def pruned(self, limit: int | None = None) -> tuple["FlameGraph", Ints]:
        """Without empty nodes, and with about `limit` nodes at most: the smallest become `[smaller frames]`.

        Also gives each old node's new place, or -1.
        """
        totals = self.totals
        present = kept = totals > 0
        if limit is not None and present.sum() > limit:
            # Every kept node may gain one child for what was cut from under it. Ties go to the outer node.
            kept = np.zeros(len(self), np.bool_)
            kept[np.argsort(-totals, kind="stable")[: limit * 3 // 4]] = True
        place = np.where(kept, np.cumsum(kept) - 1, -1)
        cut = present & ~kept
        holders, extra = np.unique(pick(place, nearest(self.parent, kept)[cut]), return_inverse=True)
        parent = np.append(pick(place, self.parent[kept]), holders)
        used, frame = np.unique(np.append(self.frame[kept], [len(self.frames)] * len(holders)), return_inverse=True)
        place[cut] = kept.sum() + extra
        frames = [self.frames[number] if number < len(self.frames) else SMALLER for number in map(int, used)]

        def moved(values: Ints) -> Ints:
            return sums(place[present], values[present], len(parent))

        busy = None if self.busy is None else moved(self.busy)
        moments = None if self.moments is None else self.moments.moved(place)
        return FlameGraph(frames, parent, frame, moved(self.value), busy, moments), place


def overlay(graphs: Sequence[FlameGraph]) -> tuple[FlameGraph, list[Ints]]:
    """The sum of the graphs, and where each one's nodes are in it."""
    if not graphs:
        return FlameGraph.from_stacks([]), []
    numbers: dict[Frame, int] = {}
    offsets = np.cumsum([0, *map(len, graphs)])
    parents = [np.where(g.parent >= 0, g.parent + offset, -1) for g, offset in zip(graphs, offsets, strict=False)]
    labels = [np.array([numbers.setdefault(f, len(numbers)) for f in g.frames], np.int64)[g.frame] for g in graphs]
    place, parent, frame = fold(np.concatenate(parents), np.concatenate(labels))
    value = sums(place, np.concatenate([graph.value for graph in graphs]), len(parent))
    timed = [graph.busy for graph in graphs if graph.busy is not None]
    busy = sums(place, np.concatenate(timed), len(parent)) if len(timed) == len(graphs) else None
    return FlameGraph(list(numbers), parent, frame, value, busy), np.split(place, offsets[1:-1])
