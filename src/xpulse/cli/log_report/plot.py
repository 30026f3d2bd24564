"""A small plot in Braille dots."""

from collections.abc import Iterator, Sequence

import numpy as np

from xpulse.cli.language import say
from xpulse.cli.log_report.layout import Pen, clipped
from xpulse.training.run import Curve, Run

_ROWS = 8
_LABEL = 9
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_MARKERS = "•o+"  # only the first curve is a line, so that they differ without colour too


def plot(pen: Pen, run: Run, lines: Sequence[tuple[str, Curve, str]]) -> Iterator[str]:
    """Each line is a label, a curve and a colour."""
    finite = [(label, curve.finite(), tone) for label, curve, tone in lines if len(curve.finite())]
    if sum(len(curve) for _, curve, _ in finite) < 2:
        return
    columns = min(80, pen.width - _LABEL - 4)
    start, end = min(curve.steps.min() for _, curve, _ in lines), max(curve.steps.max() for _, curve, _ in lines)
    traced = [_by_column(curve, start, end, 2 * columns) for _, curve, _ in finite]
    low, high = min(values.min() for _, values in traced), max(values.max() for _, values in traced)
    grid = [[" "] * columns for _ in range(_ROWS)]
    for index, ((xs, values), (_, _, tone)) in enumerate(zip(traced, finite, strict=True)):
        ys = (high - values) / ((high - low) or 1) * (4 * _ROWS - 1)
        marks = _line(xs, ys) if index == 0 and pen.has_unicode else _markers(xs, ys, _MARKERS[index])
        for (row, column), mark in marks.items():
            grid[row][column] = pen.styled(mark, tone)
    broken = lines[0][1].steps[~np.isfinite(lines[0][1].values)]
    for column in set(((broken - start) / ((end - start) or 1) * (columns - 1)).astype(int).tolist()):
        grid[0][column] = pen.styled("✕", "red")
    yield ""
    for row, marks_of_row in enumerate(grid):
        label = f"{high:.3g}" if row == 0 else f"{low:.3g}" if row == _ROWS - 1 else ""
        yield f"{label:>{_LABEL}} {'┤' if label else '│'}{''.join(marks_of_row)}".rstrip()
    yield f"{'':>{_LABEL}} └{'─' * columns}"
    first, last = (_tick(run, step) for step in (start, end))
    yield f"{'':>{_LABEL}}  {first}{last:>{max(0, columns - len(first) - 2)}}"
    keys = [
        pen.styled(f"{_MARKERS[index]} {clipped(label, 40)}", tone) for index, (label, _, tone) in enumerate(finite)
    ]
    yield f"{'':>{_LABEL}}  {'   '.join(keys + [pen.styled('✕ NaN', 'red')] * bool(len(broken)))}"


def _tick(run: Run, step: float) -> str:
    if run.is_by_epoch and step <= run.steps[0][-1]:  # a baseline may go further
        return say("log.terminal.epoch", epoch=run.epoch_at(step))
    return say("web.place.step", step=f"{int(step):,}")


def _by_column(curve: Curve, start: float, end: float, width: int) -> tuple[np.ndarray, np.ndarray]:
    xs = np.round((curve.steps - start) / ((end - start) or 1) * (width - 1)).astype(int)
    counts = np.bincount(xs)
    used = np.flatnonzero(counts)
    return used, np.bincount(xs, curve.values)[used] / counts[used]


def _line(xs: np.ndarray, ys: np.ndarray) -> dict[tuple[int, int], str]:
    fine = np.arange(xs[0], xs[-1] + 0.01, 1 / 16)
    bits: dict[tuple[int, int], int] = {}
    for x, y in set(
        zip(np.round(fine).astype(int).tolist(), np.round(np.interp(fine, xs, ys)).astype(int).tolist(), strict=True)
    ):
        bits[y // 4, x // 2] = bits.get((y // 4, x // 2), 0) | int(_DOTS[y % 4, x % 2])
    return {cell: chr(0x2800 + dots) for cell, dots in bits.items()}


def _markers(xs: np.ndarray, ys: np.ndarray, marker: str) -> dict[tuple[int, int], str]:
    return {(round(y) // 4, x // 2): marker for x, y in zip(xs.tolist(), ys.tolist(), strict=True)}
