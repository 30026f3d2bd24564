"""Takes what the trainers' rules find in a line, and sorts it into launches."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo
from typing import Any

from xpulse.model.findings import Place
from xpulse.training.crashes.blame import first_real
from xpulse.training.launch import PROGRESS, SOURCES, Launch
from xpulse.training.run import RESULTS, EarlierLaunch, Fact, Run, place_at
from xpulse.training.table import Readings, Table
from xpulse.training.values import SUMMARY, stamp

QUOTE_CHARS = 320
_OF_THE_MACHINE = ("max_gb", "device_name", "devices_present")
_OF_THE_END = {*RESULTS, "peak_reserved_gb", "peak_training_gb", "final_epoch", "best_checkpoint"}
_NOT_METRICS = ("total_steps", "percentage", "remaining_time", "total_flos")
_LARGEST_STEP = 1e15

OnRelaunch = Callable[[Run, int], None]


class Recorder:
    def __init__(self, file: str | None, max_points: int, zone: tzinfo | None, on_relaunch: OnRelaunch | None) -> None:
        self.file, self.zone, self._on_relaunch = file, zone, on_relaunch
        self.launch = Launch(max_points)
        self.launches = 1
        self.earlier: deque[EarlierLaunch] = deque(maxlen=20)
        # The line being read.
        self.text, self.line = "", 0
        self.arrived: float | None = None
        self.written: str | None = None  # the table that it went into
        # A rule that reads the lines under a heading. It gets every line, and returns false when they are over.
        self.listener: Callable[[str], bool] | None = None

    def quote(self, start: int = 0) -> str:
        """The line being read; from `start` on, if it is too long."""
        text = self.text
        return (text if len(text) <= QUOTE_CHARS else text[start : start + QUOTE_CHARS]).strip()

    def place(self, start: int = 0) -> Place:
        return place_at(self.file, self.line, self.quote(start) or None)

    def sign(self, framework: str) -> None:
        self.launch.signs.add(framework)

    def notice(self, name: str, start: int = 0) -> None:
        known = self.launch.notices.get(name)
        self.launch.notices[name] = Fact(known.value + 1, known.place) if known else Fact(1, self.place(start))

    def state(self, name: str, value: Any, *, sure: bool = True, start: int = 0) -> None:
        if isinstance(value, float) and not abs(value) < 1e30 and name != "train_loss":
            return
        launch, known = self.launch, self.launch.facts.get(name)
        fact = Fact(value, self.place(start), sure)
        if (launch.readings or launch.ending) and name not in _OF_THE_END:
            launch.late_facts[name] = fact
            if known and (known.sure or not sure):
                return
        if not known or sure or not known.sure:
            launch.facts[name] = fact

    def plan(self, total_steps: float) -> None:
        """The planned number of steps, as some trainers repeat it on every line."""
        known = self.launch.facts.get("total_steps")
        if 0 < total_steps < _LARGEST_STEP and not (known and known.sure and known.value == total_steps):
            self.launch.facts["total_steps"] = Fact(int(total_steps), self.place())

    def announce(self) -> None:
        """A banner says that training starts. Every rank may print one."""
        launch = self.launch
        launch.crashes = [crash for crash in launch.crashes if not crash.is_bare]
        if launch.leading_source() not in (None, "bare") or launch.ending or (launch.announced and launch.crashes):
            self._relaunch()
        self.launch.announced = True

    def restart(self) -> None:
        """A process starts. That is a new launch only if the last one died."""
        if any(not crash.excused for crash in self.launch.split_crashes()[0]):
            self._relaunch()

    def finish(self, start: int = 0) -> None:
        self.launch.ending = self.launch.ending or self.place(start)

    def advance(self, step: float, elapsed: float | None = None) -> None:
        """Training reached `step`, on a line that holds no loss."""
        self.written = PROGRESS
        last = self.launch.table(PROGRESS).last.get("step")
        if step == last or not 0 <= step < _LARGEST_STEP:
            return
        if last is not None and step < last:
            if step > 1:
                return  # a rank that lags
            if self.launch.ending or self.launch.crashes:
                self.restart()
            self.launch.tables.pop(PROGRESS, None)
        self.launch.bar_steps += max(0, step - (last or 0))
        row = {"step": step} if elapsed is None else {"step": step, "elapsed": elapsed}
        self.launch.table(PROGRESS).add(self._dated(row), self.quote())

    def record(self, values: dict[str, float], source: str, start: int = 0) -> bool:
        """Metrics under the names of `metric_name`. True if they were a reading, an evaluation or a summary."""
        if not 0 <= values.get("step", 0) < _LARGEST_STEP:
            del values["step"]
        if "train_runtime" in values:
            self._summarise(values, start)
            return True
        if "train_loss" in values:
            values.setdefault("loss", values.pop("train_loss"))
        total = values.get("total_steps")
        for name in _NOT_METRICS:
            values.pop(name, None)
        evaluated = {name: values.pop(name) for name in [name for name in values if name[:5] == "eval_"]}
        trained = "loss" in values or "loss_hidden" in values or "objective/kl" in values
        if trained:
            self._train(values, source, start)
        elif total and "step" in values:
            self.advance(values["step"], values.get("elapsed"))
        if evaluated:
            self._evaluate(evaluated, values, source, start)
        if total:
            self.plan(total)
        return trained or bool(evaluated)

    def run(self, live: bool) -> Run:
        launch = self.launch
        source = launch.leading_source()
        evaluator = source if f"eval_{source}" in launch.tables else launch.leading_source("eval_")
        standing, survived = launch.split_crashes()
        return Run(
            files=(self.file,) if self.file else (),
            live=live,
            launch=self.launches,
            signs=frozenset(launch.signs | ({"pytorch"} if source else set())),
            source=source,
            facts=dict(launch.facts),
            notices=dict(launch.notices),
            training=self._readings(source),
            evaluation=self._readings(f"eval_{evaluator}"),
            progress=self._readings(PROGRESS),
            ending=launch.ending,
            heading=launch.heading if source and launch.table(source).last.get("epoch") == launch.headed_epoch else "",
            crashes=tuple(standing),
            survived=tuple(survived),
            earlier=tuple(self.earlier),
        )

    def _readings(self, name: str | None) -> Readings:
        return self.launch.tables[name].readings(self.file) if name in self.launch.tables else Readings()

    def _dated(self, row: dict[str, float]) -> dict[str, float]:
        row["line"] = self.line
        if "time" not in row and (time := self.arrived or stamp(self.text, self.zone)):
            row["time"] = time
        return row

    def _summarise(self, values: dict[str, float], start: int) -> None:
        for name in SUMMARY:
            if name in values:
                self.state(name, values[name], start=start)
        if "step" in values:
            self.state("global_step", int(values["step"]), start=start)
        if "epoch" in values:
            self.state("final_epoch", values["epoch"], start=start)
        self.finish(start)

    def _train(self, row: dict[str, float], source: str, start: int) -> None:
        self.written = source
        table = self.launch.table(source)
        if table.last and self._starts_over(row, table, source):
            leader = self.launch.leading_source() or source
            if SOURCES.index(source) > SOURCES.index(leader):
                return
            self._relaunch(keep_bar=True)
            table = self.launch.table(source)
        launch, last = self.launch, table.last
        if "step" in row:
            if source == "plain":
                if launch.printed_step is not None and self._next_epoch(row, last):
                    launch.step_offset = last.get("step", 0) + (row["step"] == 0)
                launch.printed_step = row["step"]
                row["step"] += launch.step_offset
            if row["step"] < last.get("step", 0):
                return  # a rank that lags
            again = row["step"] == last.get("step")
        else:
            if PROGRESS in launch.tables and (bar := launch.tables[PROGRESS].last):
                row["bar"] = bar["step"]
            again = bool(last) and _is_echo(row, last)
        if again:
            table.amend(self._dated(row), self.quote(start))
        else:
            launch.readings += 1
            table.add(self._dated(row), self.quote(start))

    def _next_epoch(self, row: dict[str, float], last: dict[str, float]) -> bool:
        printed = self.launch.printed_step or 0
        if row.get("epoch", 0) > last.get("epoch", 0):
            return row["step"] <= printed
        return row["step"] < printed / 2

    def _starts_over(self, row: dict[str, float], table: Table, source: str) -> bool:
        last, first = table.last, table.first
        if source != "plain" and row.get("step", 0) > last.get("step", math.inf):
            return False  # a resume with other data counts its epochs anew
        if row.get("epoch", math.inf) < last.get("epoch", -math.inf) - (1 if source == "plain" else 0.011):
            return True
        if "step" not in row or "step" not in last:
            return source == "dict" and "train_runtime" in self.launch.facts and row.get("epoch") != last.get("epoch")
        if source != "plain":
            interval = (last["step"] - first.get("step", 0)) / max(1, table.seen - 1)
            return row["step"] < last["step"] - 3 * interval or row["step"] <= first.get("step", 0) < last["step"]
        if row.get("epoch", 0) > last.get("epoch", 0) or row["step"] >= (self.launch.printed_step or 0) / 2:
            return False
        # With no epoch on the line, only the loss can tell a new launch from a new epoch.
        began, ended, now = first.get("loss", 0), last.get("loss", 0), row.get("loss", 0)
        return bool(self.launch.crashes) or not (began < 1.3 * ended or now < (began + ended) / 2)

    def _evaluate(self, row: dict[str, float], beside: dict[str, float], source: str, start: int) -> None:
        launch = self.launch
        if "step" not in beside and "train_runtime" in launch.facts:
            return  # of the best checkpoint or the test set: no part of the curve
        if "eval_loss" not in row and (name := next((name for name in row if name.endswith("_loss")), None)):
            if launch.facts.setdefault("eval_metric", Fact(name, Place())).value != name:
                return  # the second of several evaluation sets
            row["eval_loss"] = row.pop(name)
        row.update({name: beside[name] for name in ("step", "epoch", "time") if name in beside})
        if source == "plain" and "loss" not in beside:
            row.pop("step", None)  # it may count the evaluation's own batches
        row["after"] = launch.tables[source].seen if source in launch.tables else launch.readings
        if PROGRESS in launch.tables and (bar := launch.tables[PROGRESS].last):
            row["bar"] = bar["step"]
        self.written = self.written or f"eval_{source}"
        table = launch.table(f"eval_{source}")
        if table.last and all(row.get(name) == table.last.get(name) for name in ("step", "epoch", "after")):
            table.amend(self._dated(row), self.quote(start))
        else:
            table.add(self._dated(row), self.quote(start))

    def _relaunch(self, keep_bar: bool = False) -> None:
        old = self.launch
        crash = first_real(old.split_crashes()[0])
        if old.readings or crash or old.ending:
            if self._on_relaunch:
                self._on_relaunch(self.run(live=False), self.line)
            self.earlier.append(EarlierLaunch(old.readings, old.ending is not None, crash.cause if crash else None))
            self.launches += 1
        facts = {name: old.facts[name] for name in _OF_THE_MACHINE if name in old.facts}
        if not old.readings:
            facts |= {name: replace(fact, sure=False) for name, fact in old.facts.items() if name not in _OF_THE_END}
        self.launch = Launch(old.max_points, facts | old.late_facts, signs=old.signs)
        if keep_bar and PROGRESS in old.tables:
            self.launch.tables[PROGRESS], self.launch.bar_total = old.tables[PROGRESS], old.bar_total


def _is_echo(row: dict[str, float], last: dict[str, float]) -> bool:
    """Whether a reading with no step is the last one again, from another logger or another node."""
    loss = row.get("loss", math.nan)
    if not abs(loss - last.get("loss", math.nan)) < 6e-5 or "epoch" not in row:
        return False
    if not math.isclose(row.get("learning_rate", 0), last.get("learning_rate", 0), rel_tol=1e-4):
        return False
    if abs(row["epoch"] - last.get("epoch", math.inf)) > 0.006 or row.get("bar") != last.get("bar"):
        return False
    if ("grad_norm" in row) != ("grad_norm" in last):
        return True
    return loss != 0 and row.get("grad_norm", 0) > 0 and row["grad_norm"] == last["grad_norm"]
