"""What a report shows of a run besides its checks: the curves worth a chart, and a few figures."""

from collections.abc import Iterator

import numpy as np

from xpulse.model.catalogue import Message, message
from xpulse.training.checks import memory
from xpulse.training.checks.check import duration
from xpulse.training.checks.epochs import message_in_epochs
from xpulse.training.checks.metrics import ACCURACIES, first_logged
from xpulse.training.checks.noise import median
from xpulse.training.pace import step_times
from xpulse.training.run import Curve, Run

_LOGGED_AS = {
    "accuracy": ACCURACIES,
    "eval_accuracy": tuple(f"eval_{name}" for name in ACCURACIES),
    "margin": ("rewards/margins",),
    "kl": ("kl", "objective/kl"),
    "learning_rate": ("learning_rate",),
    "memory_gb": memory.LOGGED_AS,
    "tokens_per_second": ("tokens_per_second",),
}


def charted(run: Run) -> dict[str, Curve]:
    """Each under one name, whatever the trainer calls it."""
    curves = {name: run.curve(name) for name in ("loss", "eval_loss", "grad_norm")} | {"reward": run.rewards}
    curves |= {name: first_logged(run, *logged) for name, logged in _LOGGED_AS.items()}
    if len(times := step_times(run).finite()) > 1:
        curves["step_time_s"] = times
    return {name: curve for name, curve in curves.items() if len(curve)}


def bucketed(curve: Curve, limit: int) -> Curve:
    """At most about `limit` of its readings, evenly spread, with every outlier, the first NaN and the last reading."""
    if len(curve) <= limit:
        return curve
    width = -(-len(curve) // max(1, limit - 3))
    values = np.where(np.abs(curve.values) < 1e150, curve.values, np.inf)
    buckets = values[: len(values) // width * width].reshape(-1, width)
    stands_out = buckets.max(axis=1) / 1.5 > np.abs(buckets[:, 0])
    rows = np.arange(len(buckets)) * width + np.where(stands_out, buckets.argmax(axis=1), 0)
    return curve[np.union1d(rows, [0, len(curve) - 1, values.argmax()])]


def figures(run: Run) -> Iterator[tuple[Message, Message, Message | None]]:
    """A label, a value and a note for each headline figure that the log has."""

    def figure(name: str, noted: object, **params: object) -> tuple[Message, Message, Message | None]:
        label, value, note = (message(f"log.figure.{name}.{part}", **params) for part in ("label", "value", "note"))
        return label, value, message_in_epochs(run, note) if noted else None

    total, done = run.get("total_steps"), run.last_step
    if done is not None and run.is_training_log:
        yield figure("step", total, done=done, total=total, share=done / total if total else None)
    for name, curve in (("loss", run.curve("loss")), ("reward", run.rewards)):
        if len(curve):
            yield figure(
                name, True, last=float(curve.values[-1]), first=float(curve.values[0]), count=run.training.seen
            )
    if len(evals := run.curve("eval_loss").finite()):
        best = int(evals.values.argmin())
        yield figure(
            "eval_loss", True, last=float(evals.values[-1]), best=float(evals.values[best]), step=int(evals.steps[best])
        )
    if len(times := step_times(run).finite()):
        runtime = run.get("train_runtime")
        yield figure("step_time", runtime, seconds=median(times.values), runtime=duration(runtime or 0))
    if peak := memory.peak(run)[0]:
        capacity = run.get("max_gb")
        yield figure("memory", capacity, peak=peak, capacity=capacity, share=peak / capacity if capacity else None)
