"""A loss that has not moved since the run began. Many healthy runs are flat too, so each kind is ruled out."""

import math
import re

import numpy as np

from xpulse.training.checks.check import Check, fix
from xpulse.training.checks.faults import LOSS
from xpulse.training.checks.noise import median, noise, overall_change
from xpulse.training.measures import words_of
from xpulse.training.run import Curve, Run
from xpulse.training.table import Floats

_PRETRAINERS = ("megatron", "mindspeed", "torchtitan", "nanogpt")
_TRAINED_BELOW = 5  # a language model's loss; one with random weights starts above 10
_CLASS_COUNTS = (2, 10, 100, 1000)
_SAME_LOSS = {"loss", "train", "training", "total", "avg", "average", "mean", "running", "batch", "step", "epoch", "lm"}
_NO_OBJECTIVE = {"eval", "val", "valid", "test", "best", "scale", "hidden", "aux", "balancing", "z"}
# These move whether or not the model learns: counters, clocks, speeds, memory, schedules and norms.
_NO_QUALITY = re.compile(
    r"ordinal|line|bar|after|(?:step|epoch|iter|iteration|update|sample|example|token)s|step|epoch|iter|iteration|batch"
    r"|num|seen|consumed|progress|percent(?:age)?|\w*time|elapsed|remaining|eta|dt|data|m?s|sec(?:ond)?s?|duration"
    r"|speed|throughput|[tiwfs]ps|[mh]fu|t?flops?|\w*mem(?:ory)?|[gm]i?b|[cgn]pu|vram|ram|power|util"
    r"|\w*lr|learning|momentum|wd|decay|temp(?:erature)?|eps(?:ilon)?|alpha|beta|tau|scale|\w*norm|grad\w*"
    r"|\w*(?:步|轮|时|速|学习率|显存|内存|进度|梯度)\w*"
)


def never_fell(run: Run, losses: Curve) -> Check | None:
    level = median(losses.values)
    if run.objective != "supervised" or not _is_flat(losses, level):
        return None
    if not _is_from_the_start(run, losses) or not _is_long(run, losses, level):
        return None
    if _has_several_losses(run) or any(_improves(name, curve.values) for name, curve in run.measures.items()):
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


def _has_several_losses(run: Run) -> bool:
    """A GAN's losses balance each other, and of any other mix it is not known which should fall."""
    named = [words for words in map(words_of, run.measures) if "loss" in words and not words & _NO_OBJECTIVE]
    return len({frozenset(words - _SAME_LOSS) for words in named}) > 1


def _improves(name: str, values: Floats) -> bool:
    """Measures of quality have too many names to list, so all that is not known to be something else is one."""
    words = words_of(name)
    if len(values) < 2 or words <= _SAME_LOSS:
        return False
    change, moves = overall_change(values), np.diff(values)
    if abs(change.before - change.after) <= 0.01 * abs(change.before):
        return False
    is_few = len(values) < 10  # a few evaluations cannot tell their own noise from their trend
    if words & {"loss", "ppl", "perplexity"} and "scale" not in words:
        return change.fell(0 if is_few else 2)
    if words & {"acc", "accuracy"}:
        return change.rose(0 if is_few else 2)
    is_counter = np.all(values % 1 == 0) and np.all(moves >= 0)
    if is_counter or any(map(_NO_QUALITY.fullmatch, words)):
        return False
    return bool(abs(moves.sum()) > 0.7 * np.abs(moves).sum()) if is_few else change.rose(4) or change.fell(4)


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
