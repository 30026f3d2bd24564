"""A loss that has not moved since the run began. Many healthy runs are flat too, so each kind is ruled out."""

import math

import numpy as np

from xpulse.training.checks.check import Check, fix
from xpulse.training.checks.faults import LOSS
from xpulse.training.checks.noise import median, noise, overall_change
from xpulse.training.run import Curve, Run

_PRETRAINERS = ("megatron", "mindspeed", "torchtitan", "nanogpt")
_TRAINED_BELOW = 5  # a language model's loss; one with random weights starts above 10
_CLASS_COUNTS = (2, 10, 100, 1000)


def never_fell(run: Run, losses: Curve) -> Check | None:
    level = median(losses.values)
    if run.objective != "supervised" or not _is_flat(losses, level) or _learns_otherwise(run):
        return None
    if not _is_from_the_start(run, losses) or not _is_long(run, losses, level):
        return None
    fixes = [fix("blind_guess", classes=count) for count in _CLASS_COUNTS if abs(level / math.log(count) - 1) < 0.005]
    fixes += [fix("overfit_one_batch"), fix("check_updates"), fix("check_pairing"), fix("try_rates")]
    change = overall_change(losses.values)
    numbers = {"level": level, "start": change.before, "end": change.after, "error": 2 * change.error}
    return LOSS.warning("never-fell", losses.place(-1), count=run.training.seen, fixes=fixes, **numbers)


def _is_flat(losses: Curve, level: float) -> bool:
    values, sigma = losses.values, noise(losses.values)
    if level < 0.1 or sigma > 0.25 * level:  # fitted already, or as noisy as a diffusion model's, which hides its fall
        return False
    if values[:3].max() > level + 4 * sigma or values[:3].min() > level + sigma:  # it fell within the first readings
        return False
    change = overall_change(values)
    return abs(change.before - change.after) + 2 * change.error < 0.05 * level


def _learns_otherwise(run: Run) -> bool:
    for name in run.training.columns.keys() | run.evaluation.columns.keys():
        sign = 1 if name == "eval_loss" else -1 if name.endswith(("accuracy", "_acc")) else 0
        if sign and len(values := run.curve(name).finite().values) >= 2:
            change = overall_change(sign * values)
            # A few evaluations cannot tell their own noise from their trend.
            if change.before - change.after > 0.01 * abs(change.before) and (len(values) < 10 or change.fell(2)):
                return True
    return False


def _is_from_the_start(run: Run, losses: Curve) -> bool:
    if "resumed" in run.notices or run.get("resumed_from"):
        return False
    steps, epochs = losses.steps, run.curve("epoch").values
    if not len(epochs):
        if run.steps[2] != "logged":  # it may be an excerpt
            return False
    elif epochs[0] > 0.06 * epochs[-1] and not (epochs[0] == 1 and np.all(epochs % 1 == 0)):
        return False
    return bool(steps[0] <= 2 * (steps[-1] - steps[0]) / (len(steps) - 1))


def _is_long(run: Run, losses: Curve, level: float) -> bool:
    steps, epochs, rates = losses.steps, run.curve("epoch").values, run.curve("learning_rate").values
    if len(rates) > 1 and rates[-1] > rates[len(rates) // 2]:  # still warming up
        return False
    if len(epochs) and epochs[-1] - epochs[0] >= 1.5:  # even a tuned model gains on data that it sees again
        return bool(steps[-1] >= 300 or epochs[-1] - epochs[0] >= 10)
    is_on_fresh_data = run.framework in _PRETRAINERS or (len(epochs) > 0 and epochs[-1] < 0.99)
    if is_on_fresh_data and level < _TRAINED_BELOW:
        return False
    return bool(steps[-1] >= 1000 and steps[0] <= 100)  # a first reading that averages more steps hides their fall
