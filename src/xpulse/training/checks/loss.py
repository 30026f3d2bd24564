"""The shape of the loss curve: its drop, noise, spikes, rise and tail."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpulse.model.catalogue import message
from xpulse.model.findings import Place
from xpulse.training.checks.check import Check, fix
from xpulse.training.checks.faults import LOSS, lower_rate
from xpulse.training.checks.flat import never_fell
from xpulse.training.checks.noise import (
    ENOUGH_READINGS,
    Change,
    block_medians,
    median,
    noise,
    overall_change,
    runs_below_zero,
    standard_error,
    tail_length,
    white_error,
    window,
)
from xpulse.training.run import Curve, Run
from xpulse.training.table import Floats

_NEIGHBOURS = 11


def check(run: Run) -> Iterator[Check]:
    losses = run.curve("loss").finite()
    if run.training.seen < ENOUGH_READINGS:
        yield _too_few(run, losses)
    if not len(losses):
        return
    if run.objective == "reinforcement":
        yield LOSS.note("reinforcement", losses.place(-1), first=losses.values[0], last=losses.values[-1])
        return
    if run.objective == "preference":
        yield LOSS.note("preference", losses.place(-1), first=losses.values[0], last=losses.values[-1])
    elif runs_below_zero(losses.values):
        place = losses.place(int(np.argmax(losses.values < 0)))
        yield LOSS.warning("runs-below-zero", place, first=losses.values[0], last=losses.values[-1])
        return
    blown_up = _blown_up(run, losses)
    if blown_up:
        yield blown_up
    if len(losses) < ENOUGH_READINGS:
        return
    yield from _drop(run, losses)
    yield from _noise(run, losses)
    yield _spikes(losses)
    if not blown_up:
        yield _rise(run, losses)


def _too_few(run: Run, losses: Curve) -> Check:
    if not run.is_training_log:
        return LOSS.note("no-training-log", Place(file=next(iter(run.files), None)))
    if not len(losses):
        return LOSS.note("no-readings", Place())
    first, last = losses.values[0], losses.values[-1]
    return LOSS.note(
        "few-readings", losses.place(-1), count=len(losses), needed=ENOUGH_READINGS, first=first, last=last
    )


def _drop(run: Run, losses: Curve) -> Iterator[Check]:
    values, count = losses.values, len(losses)
    width = max(3, count // 20)
    edges = [median(values[:width])]
    edges += [median(values[at - width // 2 : at + width // 2 + 1]) for at in (count // 3, 2 * count // 3)]
    edges.append(median(values[-width:]))
    thirds = {name: edges[at] - edges[at + 1] for at, name in enumerate(("first", "second", "third"))}
    change, last_third = overall_change(values), values[2 * count // 3 :]
    falls = change.fell(2) or Change(edges[0], edges[3], standard_error(values, width)).fell(3)
    if not falls and (stuck := never_fell(run, losses)):
        yield stuck
        return
    moves = [
        message("log_loss.move.down" if drop >= 0 else "log_loss.move.up", by=abs(drop)) for drop in thirds.values()
    ]
    numbers = {"start": edges[0], "end": edges[3], "span": np.ptp(last_third), "moves": moves, **thirds}
    yield (LOSS.ok if falls else LOSS.note)("loss-falls" if falls else "loss-flat", losses.place(-1), **numbers)
    late = overall_change(last_third)
    if falls and not late.fell(2) and not late.rose(2):
        yield LOSS.note("plateau", losses.place(2 * count // 3), level=median(last_third), error=2 * late.error)


def _noise(run: Run, losses: Curve) -> Iterator[Check]:
    values = losses.values
    changes, level = np.diff(values), abs(median(values))
    sigma = noise(values)
    # White noise turns at two readings in three. A step that overshoots turns at every one.
    turns = float(np.mean(changes[1:] * changes[:-1] < 0))
    numbers = {"noise": sigma, "share": sigma / level if level else None, "turns": turns}
    early, late = (noise(part) for part in (values[: len(values) // 2], values[-len(values) // 4 :]))
    alternates = turns > max(0.9, 2 / 3 + 5 * math.sqrt(8 / 45 / len(values)))
    if (alternates or (len(values) >= 80 and late > 4 * early > 0)) and late > 0.02 * level:
        yield LOSS.warning(
            "oscillation",
            losses.place(-1),
            early=early,
            late=late,
            fixes=[lower_rate(run), fix("larger_batch")],
            **numbers,
        )
    else:
        yield LOSS.ok("noise", losses.place(len(values) // 2), typical=median(np.abs(changes)), **numbers)


def _spikes(losses: Curve) -> Check:
    values = losses.values
    padded = np.pad(values, _NEIGHBOURS // 2, mode="edge")
    around = np.sort(sliding_window_view(padded, _NEIGHBOURS), axis=1)[:, _NEIGHBOURS // 2]
    excess = values - around
    spiking = (excess > 8 * noise(values)) & (excess > 0.3 * np.abs(around)) & (excess > 0.02)
    worst = int(np.argmax(np.where(spiking, excess, 0) if spiking.any() else excess))
    numbers = {"peak": values[worst], "around": around[worst], "step": int(losses.steps[worst])}
    if not spiking.any():
        return LOSS.ok("no-spikes", losses.place(worst), **numbers)
    return LOSS.note(
        "spikes", losses.place(worst), count=np.count_nonzero(np.diff(spiking, prepend=False) & spiking), **numbers
    )


def _diverged(run: Run, losses: Curve, onset: int, best: float, last: float) -> Check:
    step = int(losses.steps[onset])
    fixes = [
        fix("resume_before", step=step),
        lower_rate(run),
        fix("longer_warmup"),
        fix("clip"),
        fix("check_data", step=step),
    ]
    return LOSS.critical("divergence", "divergence", losses.place(onset), best=best, last=last, step=step, fixes=fixes)


def _blown_up(run: Run, losses: Curve) -> Check | None:
    """A rise so steep that a few readings prove it, in a short log or at the very end of a long one."""
    values = losses.values
    for usual, bar, length in _bars(values, run.live):
        if (above := tail_length(values > bar)) >= length and usual > 0:
            return _diverged(run, losses, len(values) - above, usual, median(values[-length:]))
    if len(values) >= ENOUGH_READINGS and run.objective == "supervised":
        # It blew up at once, and although it may be falling again, it is nowhere near where it began.
        start, late = float(values[:3].max()), np.sort(values[-window(len(values)) :])
        if start > 0 and late[len(late) // 5] > max(2.5 * start, start + 0.5, start + 2 * noise(values)):
            return _diverged(run, losses, int(np.argmax(values > 2.5 * start)), median(values[:3]), median(late))
    return None


def _bars(values: Floats, live: bool) -> Iterator[tuple[float, float, int]]:
    """A usual level, a bar above it, and how many of the last readings must pass that: the fewer, the higher."""
    if 4 <= len(values) < ENOUGH_READINGS:
        early = values[: max(2, len(values) // 3)]
        yield (
            median(early),
            max(2 * early.max(), early.max() + 1, 2.5 * median(early)),
            max(3 if live else 2, len(values) // 5),
        )
    # A spike may yet pass, so a run that is still going gets longer to recover.
    for length, factor in ((3, 10), (10, 2.5), (20, 2)) if live else ((2, 10), (3, 4), (6, 2)):
        before = values[:-length][-200:]
        if len(before) >= 10:
            usual = median(before)
            yield usual, max(factor * usual, usual + factor / 2, usual + 6 * noise(before)), length


def _rise(run: Run, losses: Curve) -> Check:
    values, width = losses.values, window(len(losses))
    levels = block_medians(values, width)
    lowest = int(np.argmin(levels[:-1]))
    change = Change(float(levels[lowest]), float(levels[-1]), standard_error(values, width))
    rise = change.after - change.before
    numbers = {"best": change.before, "last": change.after, "limit": 4 * change.error, "width": width}
    # A run that blows up again and again wanders widely, which must not excuse it.
    gross = rise > max(abs(change.before) / 2, 0.3, 12 * white_error(values, width))
    if not (change.rose(4) or gross) or rise < 0.05 * abs(change.before):
        return LOSS.ok("no-rise", losses.place(-1), **numbers)
    # After each pass over small data the loss drops and then creeps up, which undoes little of what was learnt.
    undone = rise > min(0.12 * (levels[0] - change.before), max(abs(change.before) / 2, 0.25))
    # Few readings give a poor measure of the noise itself, so they must clear it by more.
    certain = gross or change.rose(4 + 60 / len(values))
    if undone and certain and rise > max(0.2 * abs(change.before), 0.05) and run.objective == "supervised":
        onset = len(values) - tail_length(levels > change.before + rise / 2) * width
        above = np.flatnonzero(values[max(0, onset - width) :] > change.before + rise / 2)
        return _diverged(run, losses, max(0, onset - width) + int(above[0]), change.before, change.after)
    if change.rose(6) and rise > 0.1 * abs(change.before):
        return LOSS.warning("rising-tail", losses.place(-width), **numbers)
    return LOSS.note("rising-tail", losses.place(-width), **numbers)
