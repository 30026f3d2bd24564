"""Hard evidence that training is broken, which needs no statistics: NaN, zero, and a model that does not change."""

import math
from collections.abc import Iterator

import numpy as np

from xpulse.model.catalogue import Message
from xpulse.training.checks.check import Check, Section, fix
from xpulse.training.checks.noise import median, overall_change, tail_length
from xpulse.training.run import Curve, Run

LOSS = Section("loss")
_LN_2 = math.log(2)
_COMMON_VOCABULARIES = (32_000, 50_257, 128_256, 151_936, 256_000)
_LOSS_SCALE_SEARCH_STEPS = 30  # fp16 skips its first steps, logging a rate of 0 and a NaN gradient


def check(run: Run) -> Iterator[Check]:
    losses = run.curve("loss")
    broken = _nan(run, losses) or _zero(run, losses)
    if broken:
        yield broken
    elif len(losses):
        yield LOSS.ok("finite", losses.place(-1), count=run.training.seen)
    if not (broken and broken.status == "critical") and (stuck := _gradients(run) or _frozen(run, losses.finite())):
        yield stuck


def lower_rate(run: Run) -> Message:
    rates = run.curve("learning_rate").finite().values
    is_warming_up = len(rates) > 1 and rates[-1] > rates[:-1].max()  # so its highest is not what the user set
    peak = max(float(rates.max()) if len(rates) and not is_warming_up else 0, run.get("learning_rate") or 0)
    return fix("lower_rate_to", peak=peak, lower=peak / 2) if peak > 0 else fix("lower_rate")


def nan_fixes(run: Run, first_bad_step: float | None) -> list[Message]:
    precision = [fix("bf16")]
    if first_bad_step is None or not len(run.training) or first_bad_step <= run.steps[0][min(1, len(run.training) - 1)]:
        return [*precision, fix("check_labels"), lower_rate(run)]
    rest = [lower_rate(run), fix("clip")]
    ordered = precision + rest if "fp16" in run.notices or "overflow" in run.notices else rest + precision
    return [fix("resume_before", step=int(first_bad_step)), *ordered]


def _nan(run: Run, losses: Curve) -> Check | None:
    hidden = run.curve("loss_hidden")
    if len(hidden) and hidden.rows[-1] == len(run.training) - 1 and (len(hidden) > 1 or not run.live):
        fixes = nan_fixes(run, hidden.steps[0])
        return LOSS.critical("loss-vanished", "nan-loss", hidden.place(0), count=len(hidden), fixes=fixes)
    bad = ~np.isfinite(losses.values)
    if not bad.any():
        return None
    lasting, count = tail_length(bad), int(bad.sum())
    # One batch with every label masked gives a NaN that the weights survive.
    sick = lasting >= (2 if run.live else 1) or (count >= 3 and bad[len(bad) // 2 :].mean() >= 0.2)
    first = len(bad) - lasting if sick and lasting else int(bad.argmax())
    numbers = {"count": count, "total": len(losses), "step": int(losses.steps[first])}
    if sick:
        return LOSS.critical(
            "nan-loss", "nan-loss", losses.place(first), fixes=nan_fixes(run, losses.steps[first]), **numbers
        )
    return LOSS.warning("passing-nan", losses.place(first), **numbers)


def _zero(run: Run, losses: Curve) -> Check | None:
    zero = losses.values == 0
    lasting = tail_length(zero)
    mostly = len(zero) >= 10 and zero.mean() > 0.8
    norms = run.curve("grad_norm")
    hides_nan = len(norms) > 0 and tail_length(~np.isfinite(norms.values)) >= min(2, len(norms))
    enough = 2 if hides_nan or (zero.all() and not run.live) else 3
    if (lasting < enough and not mostly) or run.objective == "reinforcement":
        return None
    first = int(zero.argmax()) if mostly and lasting < 3 else len(zero) - lasting
    numbers = {"count": int(zero[first:].sum()), "step": int(losses.steps[first])}
    if hides_nan:
        fixes = nan_fixes(run, losses.steps[first])
        return LOSS.critical("hidden-nan", "nan-loss", losses.place(first), fixes=fixes, **numbers)
    # The Trainer rounds to four decimals, so a loss that dwindles reads 0 as well. A true 0 has no gradient.
    before = np.abs(losses.values[:first][losses.values[:first] != 0][-5:])
    learning = len(norms) >= 3 and bool(np.all(norms.values[-3:] > 0))
    if len(before) and (median(before) < 0.01 or before[-1] < 0.002 or (learning and before[-1] < 0.1)):
        return LOSS.note("rounded-to-zero", losses.place(first), **numbers)
    fixes = [fix("check_labels"), fix("longer_sequences"), fix("unmask_nan"), fix("bf16")]
    if len(before):
        fixes = [fix("unmask_nan"), *nan_fixes(run, losses.steps[first])]
    return LOSS.critical("zero-loss", "zero-loss", losses.place(first), fixes=fixes, **numbers)


def _past_scale_search(run: Run, curve: Curve) -> bool:
    if len(curve) < 4:
        return False
    searching = run.live or "overflow" in run.notices or "fp16" in run.notices
    return not searching or curve.steps[-1] - curve.steps[0] >= _LOSS_SCALE_SEARCH_STEPS


def _falls(run: Run) -> bool:
    values = run.curve("loss").finite().values
    return len(values) >= 4 and (change := overall_change(values)).fell(2) and change.after < 0.95 * change.before


def _gradients(run: Run) -> Check | None:
    norms = run.curve("grad_norm")
    lasting = tail_length(~np.isfinite(norms.values))
    if lasting and (lasting >= 10 or lasting == len(norms)) and _past_scale_search(run, norms[-lasting:]):
        after = run.curve("loss").finite()
        after = after[after.steps >= norms.steps[-lasting]]
        if not (len(after) >= 10 and overall_change(after.values).fell(3)):
            place, step = norms.place(-lasting), norms.steps[-lasting]
            return LOSS.critical("nan-gradients", "nan-loss", place, count=lasting, fixes=nan_fixes(run, step))
    if run.objective == "reinforcement" or _falls(run):
        return None
    for name, id in (("learning_rate", "zero-rate"), ("grad_norm", "zero-gradients")):
        curve = run.curve(name)
        if _past_scale_search(run, curve) and not curve.values.any() and not _rounded_away(run, curve):
            return LOSS.critical(id, "not-learning", curve.place(-1), count=len(curve))
    return None


def _rounded_away(run: Run, curve: Curve) -> bool:
    """Only the Trainer and Megatron print these in full; elsewhere 0.0000 may be 0.00002."""
    return run.is_plain or run.framework == "torchtitan" or (run.framework == "ms-swift" and len(curve) < 20)


def _frozen(run: Run, losses: Curve) -> Check | None:
    values = losses.values
    if run.objective == "reinforcement" or len(values) < 5 or not values.any():
        return None
    if np.all(np.abs(values - _LN_2) < 1e-4) or np.all(np.abs(values - 0.6914) < 1e-4):  # ln 2, also in bf16
        is_still = len(values) >= 20 or not run.curve("rewards/margins").values.any()
        if is_still and _past_scale_search(run, losses):
            return LOSS.critical("stuck-at-ln2", "not-learning", losses.place(-1), count=len(values))
        return None
    if np.all(values == values[0]):
        if len(values) >= 8 and _past_scale_search(run, losses) and (len(values) >= 50 or _digits(values[0]) >= 4):
            return LOSS.critical("constant-loss", "not-learning", losses.place(-1), count=len(values), loss=values[0])
        return None
    if period := _period(values):
        return LOSS.critical(
            "repeating-loss", "not-learning", losses.place(period), count=len(values) - period, period=period
        )
    return _at_chance(run, losses)


def _digits(value: float) -> int:
    """Significant digits; 0 for a value that bf16 holds exactly, as its coarse steps hide small changes."""
    return 0 if (math.frexp(value)[0] * 256).is_integer() else len(f"{abs(value):.8g}".replace(".", "").strip("0"))


def _period(values: np.ndarray) -> int | None:
    """After how many readings the whole curve starts to repeat itself digit for digit."""
    for period in np.flatnonzero(values == values[0])[1:20].tolist():
        repeated = values[period:]
        if len(set(repeated[:64].tolist())) >= 4 and np.array_equal(repeated, values[:-period]):
            return int(period)
    return None


def _at_chance(run: Run, losses: Curve) -> Check | None:
    values = losses.values
    if len(values) < 50 or losses.steps[-1] - losses.steps[0] < max(200, 2 * (run.get("warmup_steps") or 0)):
        return None
    rates = run.curve("learning_rate").values
    if len(rates) > 1 and rates[-1] > rates[len(rates) // 2]:  # still warming up
        return None
    change = overall_change(values)
    for size in (run.get("vocab_size"),) if run.get("vocab_size") else _COMMON_VOCABULARIES:
        if size > 1 and all(abs(level / math.log(size) - 1) < 0.01 for level in (change.before, change.after)):
            return LOSS.critical("at-chance", "not-learning", losses.place(-1), loss=change.after, vocabulary=size)
    return None
