"""What is logged beside the loss: evaluations, accuracy, the gradient norm and rewards."""

from collections.abc import Iterator

import numpy as np

from xpulse.training.checks.check import Check, Section, fix
from xpulse.training.checks.faults import lower_rate
from xpulse.training.checks.noise import (
    ENOUGH_READINGS,
    Change,
    block_medians,
    median,
    noise,
    overall_change,
    standard_error,
    window,
)
from xpulse.training.run import Curve, Run

METRICS = Section("metrics")
ACCURACIES = ("accuracy", "mean_token_accuracy", "token_acc", "rewards/accuracies")
_OVERFIT_SHARE = 0.05


def check(run: Run) -> Iterator[Check]:
    if run.objective != "reinforcement":
        yield from _evaluation(run)
    for prefix in ("", "eval_"):
        yield from _accuracy(first_logged(run, *(prefix + name for name in ACCURACIES)), prefix)
    yield from _gradient_norm(run)
    yield from _reward(run)
    margins = run.curve("rewards/margins").finite()
    if len(margins) >= 2:
        change = overall_change(margins.values)
        make, id = (METRICS.ok, "margin-grows") if change.rose(2) else (METRICS.note, "margin-flat")
        yield make(id, margins.place(-1), before=change.before, after=change.after)


def first_logged(run: Run, *names: str) -> Curve:
    curves = [run.curve(name).finite() for name in names]
    return next(filter(len, curves), curves[0])


def _evaluation(run: Run) -> Iterator[Check]:
    logged = run.curve("eval_loss")
    evals = logged.finite()
    if len(logged) and not np.isfinite(logged.values[-1]):
        yield METRICS.warning("evaluation-nan", logged.place(-1), count=len(logged) - len(evals))
    if not len(evals):
        if not len(logged) and run.training.seen >= ENOUGH_READINGS:
            yield METRICS.note("no-evaluation", run.where("epochs"))
        return
    best = int(np.argmin(evals.values))
    lowest, step = float(evals.values[best]), int(evals.steps[best])
    numbers = {"best": lowest, "step": step, "last": evals.values[-1], "count": len(evals)}
    # Second differences leave out the trend. nanoGPT and its like evaluate on random batches.
    scatter = noise(np.diff(evals.values)) / 3**0.5 * 2**0.5 if len(evals) >= 8 else 0
    bar = lowest + max(_OVERFIT_SHARE * abs(lowest), 3 * scatter, 0.005)
    if len(evals) < 3 or best > len(evals) - 3 or evals.values[-2:].min() <= bar:
        yield METRICS.ok("evaluation", evals.place(best), **numbers)
        return
    training = _training_since(run, step, int(evals.steps[-1]))
    checkpoint = run.get("best_checkpoint")
    use = fix("use_named_checkpoint", path=checkpoint) if checkpoint else fix("use_checkpoint", step=step)
    numbers |= {"rise": evals.values[-1] / lowest - 1 if lowest else None}
    if len(evals) >= 4 and training and training.after < training.before:
        fixes = [use, fix("stop_early", step=step), fix("regularise")]
        numbers |= {"before": training.before, "after": training.after}
        yield METRICS.critical("overfitting", "overfitting", evals.place(best), fixes=fixes, **numbers)
    else:
        yield METRICS.warning("evaluation-rises", evals.place(best), fixes=[use], **numbers)


def _training_since(run: Run, step: int, end: int) -> Change | None:
    losses = run.curve("loss").finite()
    losses = losses[losses.steps <= end]
    if len(losses) < 2:
        return None
    at, width = int(np.searchsorted(losses.steps, step)), max(1, len(losses) // 10)
    return Change(median(losses.values[max(0, at - width + 1) : at + 1]), median(losses.values[-width:]), 0)


def _accuracy(curve: Curve, prefix: str) -> Iterator[Check]:
    if len(curve) >= 2:
        change = overall_change(curve.values)
        name = "evaluation-accuracy" if prefix else "accuracy"
        falls = len(curve) >= ENOUGH_READINGS and change.fell(5) and change.after < 0.9 * change.before
        make, id = (METRICS.warning, "accuracy-falls") if falls else (METRICS.ok, name)
        yield make(id, curve.place(-1), before=change.before, after=change.after, best=curve.values.max())


def _gradient_norm(run: Run) -> Iterator[Check]:
    logged = run.curve("grad_norm")
    norms = logged.finite()
    if len(norms) < 2:
        return
    values, width = norms.values, window(len(norms))
    usual, recent, top = median(values[: max(1, len(values) // 2)]), median(values[-width:]), int(np.argmax(values))
    numbers = {"usual": usual, "recent": recent, "peak": values[top], "skipped": len(logged) - len(norms)}
    if len(norms) >= ENOUGH_READINGS and recent > 10 * usual > 0 and run.objective == "supervised":
        yield METRICS.warning("gradients-grow", norms.place(-1), fixes=[lower_rate(run), fix("clip")], **numbers)
    else:
        yield METRICS.ok("gradient-norm", norms.place(top), **numbers)


def _reward(run: Run) -> Iterator[Check]:
    rewards, spread = run.rewards, run.curve("reward_std").finite()
    if len(spread) >= ENOUGH_READINGS and not spread.values.any():
        # A weak model may need a hundred steps to earn its first reward.
        if run.finished or spread.steps[-1] - spread.steps[0] >= 150:
            yield METRICS.critical("no-reward-signal", "not-learning", spread.place(-1), count=len(spread))
        else:
            yield METRICS.warning("no-reward-signal", spread.place(-1), count=len(spread))
    elif len(rewards) >= 2:
        yield _reward_trend(run, rewards)
    distance = first_logged(run, "kl", "objective/kl")
    if len(distance) >= 2:
        change = overall_change(distance.values)
        yield METRICS.ok("kl", distance.place(-1), before=change.before, after=change.after, peak=distance.values.max())


def _reward_trend(run: Run, rewards: Curve) -> Check:
    values, change = rewards.values, overall_change(rewards.values)
    if len(values) >= 2 * ENOUGH_READINGS:
        width = window(len(values))
        levels = block_medians(values, width)
        since_best = Change(float(levels.max()), float(levels[-1]), standard_error(values, width))
        # Rewards take few values, so their medians jump; the means must agree.
        fall = float(values[:-width].mean() - values[-width:].mean())
        lost = since_best.before - since_best.after > 0.5 * abs(since_best.before)
        if since_best.fell(6) and lost and fall > 4 * values[:-width].std() / width**0.5:
            numbers = {"best": since_best.before, "after": since_best.after}
            fixes = [
                fix("use_checkpoint", step=int(rewards.steps[-(len(levels) - int(levels.argmax())) * width])),
                lower_rate(run),
                fix("raise_beta"),
            ]
            if since_best.after < levels[0]:
                return METRICS.critical("reward-collapse", "divergence", rewards.place(-width), fixes=fixes, **numbers)
            return METRICS.warning("reward-collapse", rewards.place(-width), fixes=fixes, **numbers)
    make, id = (METRICS.ok, "reward-rises") if change.rose(2) else (METRICS.note, "reward-flat")
    return make(id, rewards.place(-1), before=change.before, after=change.after, error=2 * change.error)
