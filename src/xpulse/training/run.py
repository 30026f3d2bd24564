"""What is known of one launch of a trainer, whatever it was read from. The checks see only this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from xpulse.model.findings import Place
from xpulse.training.checks.noise import runs_below_zero
from xpulse.training.crashes.crash import Crash
from xpulse.training.last_reading import closes_last_epoch, is_keras
from xpulse.training.measures import REWARD_HINT, is_reward, printed
from xpulse.training.steps import number_steps
from xpulse.training.table import Floats, Readings, Rows
from xpulse.training.values import SUMMARY

CONFIG = (
    *("devices", "examples", "epochs", "total_steps", "batch_size", "grad_accum", "total_batch"),
    *("trainable_params", "total_params", "devices_present", "device_name", "data_parallel"),
    *("seq_length", "learning_rate", "warmup_steps", "scheduler"),
)
RESULTS = ("global_step", *SUMMARY)
MEMORY = ("max_gb", "start_reserved_gb", "peak_reserved_gb", "peak_training_gb")
# From the most general to the most specific: a log shows the signs of every layer under its trainer.
# One that is not listed is more specific than all of these.
_LAYERS = (
    *("pytorch", "deepspeed", "hf-trainer", "trl", "lightning", "nanogpt", "torchtitan", "megatron", "mindspeed"),
    *("unsloth", "llama-factory", "ms-swift"),
)
Objective = Literal["supervised", "preference", "reinforcement"]
_REINFORCEMENT = {"reward", "reward_std", "objective/kl", "objective/scores", "completions/mean_length"}
_PREFERENCE = {"rewards/chosen", "rewards/margins", "rewards/accuracies"}


def place_at(file: str | None, line: float | None, quote: str | None, step: float | None = None) -> Place:
    """A notebook has no lines that a reader could find, so there `line` is minus the number of the cell."""
    if line and line < 0:
        file, line = f"{file or 'notebook'} [{int(-line)}]", None
    return Place(file=file, line=int(line) if line else None, quote=quote, step=None if step is None else int(step))


@dataclass(frozen=True)
class Fact:
    """A setting or a result. What a banner states (`sure`) outranks what a command line or a progress bar implies."""

    value: Any
    place: Place
    sure: bool = True


@dataclass(frozen=True)
class EarlierLaunch:
    readings: int
    finished: bool
    cause: str | None


@dataclass(frozen=True)
class Curve:
    """One metric against the step."""

    steps: Floats
    values: Floats
    rows: Rows
    readings: Readings

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Any) -> "Curve":
        return replace(self, steps=self.steps[chosen], values=self.values[chosen], rows=self.rows[chosen])

    def finite(self) -> "Curve":
        return self[np.abs(self.values) < 1e150]  # beyond that a square overflows

    def place(self, index: int) -> Place:
        row, readings = int(self.rows[index]), self.readings
        return place_at(readings.file, readings.value("line", row), readings.quotes[row] or None, self.steps[index])


@dataclass(frozen=True)
class Run:
    files: tuple[str, ...] = ()
    live: bool = False
    launch: int = 1
    signs: frozenset[str] = frozenset()
    source: str | None = None
    facts: Mapping[str, Fact] = field(default_factory=dict)
    notices: Mapping[str, Fact] = field(default_factory=dict)  # the value counts the lines
    training: Readings = field(default_factory=Readings)
    evaluation: Readings = field(default_factory=Readings)
    progress: Readings = field(default_factory=Readings)
    ending: Place | None = None
    heading: str = ""  # the `Epoch 3/10` above the last reading, unless another has followed
    crashes: tuple[Crash, ...] = ()
    survived: tuple[Crash, ...] = ()
    earlier: tuple[EarlierLaunch, ...] = ()
    left_out: tuple[str, ...] = ()
    borrowed_steps: tuple[Floats, Floats, str] | None = None  # see `lined_up_with`

    def get(self, name: str) -> Any:
        return self.facts[name].value if name in self.facts else None

    def where(self, *names: str) -> Place:
        return next((self.facts[name].place for name in names if name in self.facts), Place())

    def curve(self, name: str) -> Curve:
        evaluates = name.startswith("eval_")
        readings, steps = (self.evaluation, self.steps[1]) if evaluates else (self.training, self.steps[0])
        rows = readings.rows_with(name)
        return Curve(steps[rows], readings.columns.get(name, steps)[rows], rows, readings)

    @property
    def is_plain(self) -> bool:
        """Whether its lines are a loop's own, of which the reader knows only the usual names."""
        return self.source in ("plain", "bare")

    @cached_property
    def measures(self) -> dict[str, Curve]:
        """Everything that was logged, with a sample of what the reader passed over in a plain loop's lines."""
        curves = {name: self.curve(name) for name in (*self.training.columns, *self.evaluation.columns)}
        if self.is_plain:
            curves.pop("loss", None)  # it comes back under its printed name, such as `D loss`
            for prefix, readings, steps in zip(
                ("", "eval_"), (self.training, self.evaluation), self.steps[:2], strict=True
            ):
                for name, (rows, values) in printed(readings.quotes).items():
                    curves.setdefault(prefix + name, Curve(steps[rows], values, rows, readings))
        return {name: curve.finite() for name, curve in curves.items()}

    @cached_property
    def rewards(self) -> Curve:
        """Under whichever name it was logged. Empty if there is none."""
        known = [self.curve(name).finite() for name in ("reward", "objective/scores")]
        names = [*self.training.columns, *self.evaluation.columns]
        lines = self.training.quotes[-8:] if self.is_plain else []
        # A reward model is supervised, and logs its `mean_reward` beside its `margin`.
        if not any(map(len, known)) and "margin" not in names and REWARD_HINT.search(" ".join(names + lines)):
            known += [one for name, one in self.measures.items() if is_reward(name, one.values, "".join(lines))]
        return next(filter(len, known), known[0])

    @cached_property
    def steps(self) -> tuple[Floats, Floats, str]:
        """Of the training rows, of the evaluation rows, and whether they are `logged`, `estimated` or `counted`."""
        return self.borrowed_steps or number_steps(
            self.training, self.evaluation, self.progress, self._steps_per_epoch()
        )

    @cached_property
    def is_by_epoch(self) -> bool:
        """Whether the log has no steps, and each reading closes an epoch of its own."""
        epochs = self.training.complete("epoch") if len(self.training) > 1 else None
        if epochs is None or self.steps[2] != "counted" or not np.all(np.abs(epochs) < 1e9):
            return False
        whole = np.round(epochs)  # the Trainer may end an epoch at 0.99
        return bool(np.all(np.abs(epochs - whole) < 0.05) and np.all(np.diff(whole) >= 1))

    def epoch_at(self, step: float) -> int:
        """As the log numbers it, from 0 or from 1. Only for a run that `is_by_epoch`."""
        epochs = self.training.columns["epoch"]
        return round(float(np.interp(step, np.append(0, self.steps[0]), np.append(max(0, epochs[0] - 1), epochs))))

    def lined_up_with(self, other: "Run") -> "Run":
        """If both are by epoch, this run with each reading at the step that `other` has for its epoch."""
        if not (self.is_by_epoch and other.is_by_epoch):
            return self
        ours, theirs = (np.round(run.training.columns["epoch"]) for run in (self, other))
        known = other.steps[0]
        beyond = (ours - np.clip(ours, theirs[0], theirs[-1])) * (known[-1] - known[0]) / (theirs[-1] - theirs[0])
        steps = np.interp(ours, theirs, known) + beyond
        return replace(self, borrowed_steps=(steps, np.interp(self.steps[1], self.steps[0], steps), "counted"))

    @cached_property
    def last_step(self) -> int | None:
        known = [self.get("global_step"), self.progress.value("step", -1) if len(self.progress) else None]
        if len(self.training) and self.steps[2] == "logged":
            known.append(self.steps[0][-1])
        steps = [int(step) for step in known if step is not None]
        return max(steps) if steps else None

    @property
    def finished(self) -> bool:
        total = self.facts.get("total_steps")
        if self.ending or not total or not total.value:
            return bool(self.ending) or closes_last_epoch(self._last_plain_line, self.heading, self.is_by_epoch)
        return (self.last_step or 0) >= total.value and (total.sure or len(self.training) > 0)

    @property
    def _last_plain_line(self) -> str:
        return self.training.quotes[-1] if self.is_plain and len(self.training) else ""

    @property
    def is_training_log(self) -> bool:
        if len(self.training) or len(self.evaluation) or any(fact.sure for fact in self.facts.values()):
            return True
        if any(crash.cause not in ("other-exception", "interrupted") for crash in self.crashes):
            return True
        return bool(self.framework) and bool(self.crashes or len(self.progress) or self.ending)

    @property
    def framework(self) -> str | None:
        signs = self.signs | ({"trl"} if "hf-trainer" in self.signs and self.objective != "supervised" else set())
        signs |= {"keras"} if is_keras(self._last_plain_line) else set()
        order = (*_LAYERS, *sorted(signs - {*_LAYERS, "notebook"}))
        return next((name for name in reversed(order) if name in signs), None)

    @cached_property
    def objective(self) -> Objective:
        declared = self._declared_objective
        return "reinforcement" if declared == "supervised" and len(self.rewards) > 1 else declared

    @cached_property
    def _declared_objective(self) -> Objective:
        """By a trainer's own names. It needs no steps, so they can be estimated from it."""
        names = self.training.columns.keys()
        if names & _PREFERENCE:
            return "preference"
        if names & _REINFORCEMENT or "reinforcement" in self.notices or self._starts_at_zero():
            return "reinforcement"
        return "preference" if "preference" in self.notices else "supervised"

    def _starts_at_zero(self) -> bool:
        """GRPO's loss, where no reward is logged beside it: it starts at 0, then creeps up or hovers around it."""
        losses = self.training.columns.get("loss", np.empty(0))[self.training.rows_with("loss")]
        if len(losses) < 2 or not abs(losses[0]) < 1e-5 or runs_below_zero(losses[np.isfinite(losses)]):
            return False
        small = np.abs(losses) < 0.05
        return bool(np.signbit(losses[losses == losses]).any() or np.mean(small & (losses != 0)) > 0.2)

    def _steps_per_epoch(self) -> float | None:
        total, examples, batch = self.get("total_steps"), self.get("examples"), self.get("total_batch")
        total = total or (self.get("train_runtime") or 0) * (self.get("train_steps_per_second") or 0)
        if total and self.get("final_epoch"):
            return float(total / self.get("final_epoch"))
        if examples and batch and self._declared_objective != "reinforcement":
            return float(examples / batch)
        return float(total / self.get("epochs")) if total and self.get("epochs") else None
