"""When a job slowed: by its log, or else by its cards' power. And which signals moved at that same time."""

from dataclasses import dataclass, replace

import numpy as np

from xpulse.diagnosis.changes import crossing, rises, without_spikes
from xpulse.diagnosis.evidence import Series
from xpulse.diagnosis.load import Load
from xpulse.model.findings import Place
from xpulse.training.pace import step_times
from xpulse.training.run import Curve, Run

SKEW_MS = 65_000  # two clocks that are each half a minute off
NOTICEABLE = 0.10  # a smaller slowdown is told only with its cause
_LEAST_SHARE = 0.03
_SHORTEST_MS = 45_000
_SHORTEST_PASSING_MS = 120_000  # one that ends sooner is a checkpoint or an evaluation
_BASELINE_MS = 1_200_000
_ENOUGH_READINGS = 40


@dataclass(frozen=True)
class Shift:
    """A signal's level before a slowdown and during it. `fit` is 1 if it moved at that very time, and 0 if apart."""

    before: float
    during: float
    time_ms: int | None = None
    fit: float = 0

    @property
    def rise(self) -> float:
        return self.during - self.before


@dataclass(frozen=True)
class Slowdown:
    """`step_s` is the step time before and during it, where a log gives that. `power_share` is what the cards lost."""

    since_ms: int
    start_ms: int
    half_way_ms: int
    end_ms: int
    is_over: bool
    slack_ms: int
    step_s: tuple[float, float] | None = None
    power_share: float | None = None
    place: Place | None = None

    @property
    def share(self) -> float:
        return self.step_s[1] / self.step_s[0] - 1 if self.step_s else self.power_share or 0

    def before(self, series: Series) -> Series:
        start = max(self.since_ms, self.start_ms - _BASELINE_MS)
        return series.between(start, self.start_ms - min(self.slack_ms, (self.start_ms - start) / 2))

    def during(self, series: Series) -> Series:
        margin = min(self.slack_ms, (self.end_ms - self.start_ms) / 3)
        return series.between(self.start_ms + margin, self.end_ms - margin)

    def fit(self, time_ms: int | None) -> float:
        if time_ms is None:
            return 0
        apart = max(self.start_ms - time_ms, time_ms - self.half_way_ms, 0)
        return 1 - 0.5 * apart / self.slack_ms if apart <= self.slack_ms else 0

    def shift(self, series: Series, *, by_mean: bool = False) -> Shift:
        """The mean suits a signal that comes and goes; the median ignores checkpoints."""
        level = Series.mean if by_mean else Series.median
        before, during = level(self.before(series)), level(self.during(series))
        if not abs(during - before) > 0:
            return Shift(before, during)
        time_ms = crossing(series.between(self.start_ms - _BASELINE_MS, self.end_ms), before, during, in_bursts=by_mean)
        return Shift(before, during, time_ms, self.fit(time_ms))


@dataclass(frozen=True)
class Steps:
    """Seconds per step. `timed` has the same readings by the clock, and is empty if the log has none."""

    curve: Curve
    timed: Series

    @property
    def gap_ms(self) -> int:
        return int(np.median(np.diff(self.timed.times))) if len(self.timed) > 1 else 0


def steps_of(run: Run) -> Steps:
    curve = step_times(run).finite()
    curve = curve[curve.values > 0]
    clock = run.curve("time")
    clock = clock[(clock.values > 0) & (clock.values < 1e11)]
    own = curve.readings.columns.get("time")
    if own is not None and len(curve) and ((own[curve.rows] > 0) & (own[curve.rows] < 1e11)).all():
        times = own[curve.rows]
    elif len(clock) > 1 and len(curve):
        times = np.interp(curve.steps, clock.steps, clock.values)
    else:
        return Steps(curve, Series())
    ms = np.round(1000 * times).astype(np.int64)
    kept = np.unique(np.maximum.accumulate(ms), return_index=True)[1]  # a block of buffered lines shares one time
    if len(kept) < len(ms) / 4 and len(kept) < _ENOUGH_READINGS:
        return Steps(curve, Series())
    return Steps(curve[kept], Series(ms[kept], curve.values[kept]))


def slowdowns_of(steps: Steps, load: Load, last_work_ms: int | None) -> list[Slowdown]:
    """The worst first."""
    logged = [_with_steps(steps, *found) for found in _in(steps.timed, steps.gap_ms)]
    working = load.working
    drawn = [
        replace(slowdown, power_share=1 - before / after)
        for slowdown, _, before, after in _in(Series(working.times, 1 / working.values), load.tick_ms)
    ]
    if len(steps.timed) >= _ENOUGH_READINGS:  # where the log can tell, it has the last word
        first, last = steps.timed.times[[10, -10]]
        drawn = [slowdown for slowdown in drawn if not first < slowdown.start_ms < last]
    elif len(steps.curve) >= _ENOUGH_READINGS:  # it knows how much, but not when
        untimed = untimed_slowdown(steps)
        worst = max(drawn, key=lambda slowdown: slowdown.share, default=None)
        drawn = [replace(worst, step_s=untimed[0], place=untimed[1])] if untimed and worst else []
        if untimed and last_work_ms and not drawn:
            counted = _counted_back(steps.curve, last_work_ms)
            logged = [_with_steps(counted, *found) for found in _in(counted.timed, counted.gap_ms)]
    drawn = [one for one in drawn if not any(other.fit(one.start_ms) for other in logged)]
    return sorted(logged + drawn, key=lambda one: -one.share * (one.end_ms - one.start_ms))


def untimed_slowdown(steps: Steps) -> tuple[tuple[float, float], Place] | None:
    """The worst in a log with no clock: the step times before and during it, and its first line."""
    found = rises(steps.curve.values, _LEAST_SHARE)
    worst = max(found, key=lambda rise: (rise.after - rise.before) * (rise.last - rise.first), default=None)
    return ((worst.before, worst.after), steps.curve.place(worst.first)) if worst else None


def _counted_back(curve: Curve, end_ms: int) -> Steps:
    """Times for a log with no clock, on the assumption that it ends when the job's other evidence does."""
    spent = np.cumsum(np.maximum(np.diff(curve.steps, prepend=curve.steps[0]), 1) * np.minimum(curve.values, 86_400))
    times = end_ms - np.round(1000 * np.minimum(spent[-1] - spent, end_ms / 1000)).astype(np.int64)
    return Steps(curve, Series(times, curve.values))


def _with_steps(steps: Steps, slowdown: Slowdown, first: int, before: float, after: float) -> Slowdown:
    return replace(slowdown, step_s=(before, after), place=steps.curve.place(first))


def _in(pace: Series, gap_ms: int) -> list[tuple[Slowdown, int, float, float]]:
    found = []
    for rise in rises(pace.values, _LEAST_SHARE):
        since, start, end = (int(pace.times[at]) for at in (rise.since, rise.first - 1, rise.last - 1))
        is_over = rise.last < len(pace)
        if end - start >= (_SHORTEST_PASSING_MS if is_over else _SHORTEST_MS):
            around = pace[rise.since : rise.last]
            half_way = crossing(Series(around.times, without_spikes(around.values)), rise.before, rise.after)
            slowdown = Slowdown(since, start, max(half_way, start), end, is_over, SKEW_MS + 2 * gap_ms)
            found.append((slowdown, rise.first, rise.before, rise.after))
    return found
