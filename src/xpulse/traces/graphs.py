"""The fused flame graph in each of its modes."""

import re
from dataclasses import dataclass

import numpy as np

from xpulse.traces.arrays import Ints, Mask, nearest, pick, sums
from xpulse.traces.columns import WorkKind
from xpulse.traces.execution import Execution
from xpulse.traces.flame import FlameGraph, Mode
from xpulse.traces.frames import NO_LAUNCH, NO_STACK, Frame, Layer, where
from xpulse.traces.moments import Amounts, Moments
from xpulse.traces.nesting import Stretches

# They return another view of a tensor, or only read its shape, so they move none of its bytes.
_MOVES_NOTHING = re.compile(
    r"aten::(_?(unsafe_)?view\w*|reshape\w*|_reshape_alias|t|transpose|permute|(un)?squeeze_?|expand\w*|slice|select|"
    r"narrow|as_strided_?|detach_?|alias|(un)?flatten|split\w*|chunk|unbind|empty\w*|new_empty\w*|resize_|size|stride|"
    r"resolve_\w+|lift_fresh|result_type|is_\w+|numpy_T|to|contiguous|_has_\w+|set_|record_stream)$"
)
# Its operands include a table of which it reads only some rows.
_READS_PART = re.compile(r"aten::(_?embedding\w*|index(_select)?|gather|take)$")


@dataclass(frozen=True)
class Graphs:
    by_mode: dict[Mode, FlameGraph]
    work_node: Ints  # where each piece of device work is in the device graph


def build_graphs(run: Execution, stretches: Stretches, held: Mask) -> Graphs:
    """A mode for which the trace has nothing is absent."""
    tree, work = run.by_thread, run.work
    cpu = Amounts(stretches.start, stretches.end, tree.node[stretches.span], stretches.end - stretches.start)
    graphs: dict[Mode, FlameGraph] = {}
    work_node = np.full(len(work), -1)
    if len(work):
        shape, leaves = _with_device_leaves(run)
        timed = Amounts(work.start, work.end, leaves, run.duration)
        graphs["device"], place = _graph(shape, timed)
        work_node = place[leaves]
        copies = (work.kind != WorkKind.KERNEL) & (work.bytes > 0)
        copied = Amounts(work.start, work.end, leaves, work.bytes)[copies]
        graphs["copied"] = _graph(shape, copied, run.duration[copies])[0]
    graphs["cpu"] = _graph(tree.shape, cpu)[0]
    if len(events := run.trace.allocations):
        shape, leaves = _with_memory_leaves(run)
        allocated = Amounts(events.time, events.time, leaves, events.bytes)
        graphs["allocated"] = _graph(shape, allocated[events.bytes > 0])[0]
        graphs["held"] = _graph(shape, allocated[held])[0]
    if (run.spans.operand_bytes > 0).any():
        graphs["operands"] = _operand_graph(run)
    return Graphs({mode: graph for mode, graph in graphs.items() if graph.total}, work_node)


def _graph(shape: FlameGraph, amounts: Amounts, busy: Ints | None = None) -> tuple[FlameGraph, Ints]:
    size = len(shape)
    placed = amounts if (amounts.start >= 0).all() else amounts[amounts.start >= 0]
    return FlameGraph(
        shape.frames,
        shape.parent,
        shape.frame,
        sums(amounts.node, amounts.value, size),
        None if busy is None else sums(amounts.node, busy, size),
        Moments(placed).thinned(),
    ).pruned()


def _with_device_leaves(run: Execution) -> tuple[FlameGraph, Ints]:
    tree, launches = run.by_cause, run.launches
    shape, above = _with_root(tree.shape, pick(tree.node, launches.origin), NO_LAUNCH)
    elsewhere = (launches.call >= 0) & (launches.call != launches.origin)
    shape, above[elsewhere] = _with_leaves(shape, above[elsewhere], run.spans.frame[launches.call[elsewhere]])
    return _with_leaves(shape, above, run.work.frame)


def _with_memory_leaves(run: Execution) -> tuple[FlameGraph, Ints]:
    """The leaf says whose memory it is."""
    events, tree = run.trace.allocations, run.by_cause
    shape, above = _with_root(tree.shape, pick(tree.node, run.host.enclosing(events.track, events.time)), NO_STACK)
    pools = [Frame("[host memory]", Layer.GROUP), Frame("[device memory]", Layer.COPY)]
    shape = FlameGraph([*shape.frames, *pools], shape.parent, shape.frame, shape.value)
    return _with_leaves(shape, above, len(shape.frames) - 2 + (events.device >= 0))


def _with_root(shape: FlameGraph, nodes: Ints, root: Frame) -> tuple[FlameGraph, Ints]:
    """A new root takes the place of each -1, so that the widths add up."""
    parent, frame = np.append(shape.parent, [-1]), np.append(shape.frame, [len(shape.frames)])
    grown = FlameGraph([*shape.frames, root], parent, frame, np.zeros(len(parent), np.int64))
    return grown, np.where(nodes >= 0, nodes, len(shape))


def _with_leaves(shape: FlameGraph, above: Ints, frames: Ints) -> tuple[FlameGraph, Ints]:
    width = len(shape.frames)
    distinct, index = np.unique(above.astype(np.int64) * width + frames, return_inverse=True)
    parent, frame = np.append(shape.parent, distinct // width), np.append(shape.frame, distinct % width)
    return FlameGraph(shape.frames, parent, frame, np.zeros(len(parent), np.int64)), len(shape) + index


def _operand_graph(run: Execution) -> FlameGraph:
    """An estimate of traffic: each operator that does the work reads its inputs once."""
    spans, parent = run.spans, run.host.parent
    is_operator = run.host.layer == Layer.OPERATOR
    if len(run.work):
        operator = pick(nearest(parent, is_operator), run.launches.origin)
        by_kernels = run.is_kernel & (operator >= 0)
        busy = sums(operator[by_kernels], run.duration[by_kernels], len(spans))
    else:
        moves = where(
            run.frames, lambda frame: frame.name.startswith("aten::") and not _MOVES_NOTHING.match(frame.name)
        )
        counted = is_operator & moves[spans.frame]
        busy = (spans.end - spans.start) * (counted & (pick(nearest(parent, counted), parent) < 0))
    rows = np.flatnonzero((busy > 0) & (spans.operand_bytes > 0) & ~run.spans_named(_READS_PART))
    amounts = Amounts(spans.start, spans.end, run.by_cause.node, spans.operand_bytes)[rows]
    return _graph(run.by_cause.shape, amounts, busy[rows])[0]
