"""Whether a second curve, from a tracker or another run, is the same as this one, and if not, why."""

from collections.abc import Iterator

import numpy as np

from xpulse.model.findings import Place
from xpulse.training.checks.check import Check, Section
from xpulse.training.checks.noise import median, noise
from xpulse.training.pace import step_times
from xpulse.training.run import Curve, Run
from xpulse.training.table import Floats

AGAINST = Section("against")


def check(run: Run, other: Run) -> Iterator[Check]:
    ours, theirs = run.curve("loss").finite(), other.curve("loss").finite()
    name = next(iter(other.files), None)
    if not len(theirs):
        yield AGAINST.warning("other-has-no-loss", Place(file=name), other=name)
    elif not len(ours):
        yield AGAINST.note("nothing-to-compare", Place(), other=name)
    elif same := _same_run(ours, theirs, name, run.steps[2] == other.steps[2] == "logged"):
        yield same
    else:
        yield _other_run(ours, theirs, name)
        paces = [median(step_times(one).values) for one in (run, other)]
        if paces[0] > 0 and paces[1] > 0:
            yield AGAINST.ok("step-times", Place(), ours=paces[0], theirs=paces[1], change=paces[0] / paces[1] - 1)


def _equal(ours: Floats, theirs: Floats) -> bool:
    """Within the console's rounding to four decimals or four digits."""
    return len(ours) > 0 and bool(np.all(np.abs(ours - theirs) <= np.maximum(6e-5, 6e-4 * np.abs(theirs))))


def _same_run(ours: Curve, theirs: Curve, name: str | None, steps_known: bool) -> Check | None:
    _, here, there = np.intersect1d(ours.steps, theirs.steps, return_indices=True)
    counts = {"other": name, "ours": len(ours), "theirs": len(theirs)}
    aligned = _equal(ours.values[here], theirs.values[there]) and len(here) >= min(3, len(ours), len(theirs))
    if not aligned and (pairs := _in_order(ours.values, theirs.values)):
        here, there = pairs
        if steps_known:
            return AGAINST.note(
                "other-steps",
                ours.place(here[-1]),
                step=int(ours.steps[here[-1]]),
                their_step=int(theirs.steps[there[-1]]),
                **counts,
            )
        aligned = True
    if aligned:
        # A curve that is logged less often may not be due another reading yet.
        if len(ours) - 1 - here[-1] >= min(np.diff(here), default=1) and there[-1] == len(theirs) - 1:
            return AGAINST.warning(
                "other-stops-early", ours.place(here[-1] + 1), step=int(ours.steps[here[-1]]), **counts
            )
        return AGAINST.ok("curves-match", ours.place(here[-1]), count=len(here), **counts)
    if len(here) >= 3 and theirs.values[there].all():
        factor = median(ours.values[here] / theirs.values[there])
        if abs(factor - 1) > 0.01 and _equal(ours.values[here], theirs.values[there] * factor):
            return AGAINST.note("other-scale", ours.place(here[0]), factor=factor, **counts)
    for coarse, fine in ((ours, theirs), (theirs, ours)):
        if width := _averaged(coarse.values, fine.values):
            return AGAINST.note("averaged", ours.place(0), width=width, **counts)
    return None


def _in_order(ours: Floats, theirs: Floats) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows at which one curve's values are the other's, whatever steps they carry."""
    for short, long, swapped in ((ours, theirs, False), (theirs, ours, True)):
        for start in np.flatnonzero(np.abs(long - short[0]) <= max(6e-5, 6e-4 * abs(short[0])))[:50].tolist():
            count = min(len(short), len(long) - start)
            if count >= 3 and _equal(short[:count], long[start : start + count]):
                rows = np.arange(count)
                return (rows + start, rows) if swapped else (rows, rows + start)
    return None


def _averaged(coarse: Floats, fine: Floats) -> int | None:
    width = len(fine) // len(coarse)
    if width < 2 or len(coarse) < 3:
        return None
    return width if _equal(coarse, fine[: width * len(coarse)].reshape(-1, width).mean(axis=1)) else None


def _other_run(ours: Curve, theirs: Curve, name: str | None) -> Check:
    """Compared over the last tenth of the steps that both reached."""
    end = min(ours.steps[-1], theirs.steps[-1])
    windows = []
    for curve in (ours, theirs):
        reached = max(1, int(np.searchsorted(curve.steps, end, side="right")))
        windows.append(curve[reached - max(1, reached // 10) : reached])
    here, there = (median(one.values) for one in windows)
    error = (
        2
        * 1.253
        * sum(noise(all.values) ** 2 / len(one) for all, one in zip((ours, theirs), windows, strict=True)) ** 0.5
    )
    change = here / there - 1 if there else None
    return AGAINST.note(
        "other-run",
        windows[0].place(-1),
        other=name,
        step=int(end),
        ours=here,
        theirs=there,
        change=change,
        error=error,
    )
