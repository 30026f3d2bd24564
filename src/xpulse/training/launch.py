"""What has been read of one launch so far."""

from dataclasses import dataclass, field

from xpulse.model.findings import Place
from xpulse.training.crashes.crash import Crash, Moment
from xpulse.training.run import Fact
from xpulse.training.table import Table

# A run may be logged in several ways at once. The first of these that has enough readings speaks for it.
SOURCES = ("callback", "table", "dict", "trainer", "history", "plain", "bare")
PROGRESS = "progress"
_PROGRESS_ROWS = 8192
_MAX_CRASHES = 48


@dataclass
class Launch:
    max_points: int
    facts: dict[str, Fact] = field(default_factory=dict)
    late_facts: dict[str, Fact] = field(default_factory=dict)  # settings printed after training: the next launch's
    notices: dict[str, Fact] = field(default_factory=dict)
    signs: set[str] = field(default_factory=set)
    tables: dict[str, Table] = field(default_factory=dict)
    crashes: list[Crash] = field(default_factory=list)
    survived: dict[tuple[str, str], Crash] = field(default_factory=dict)
    announced: bool = False
    ending: Place | None = None
    readings: int = 0
    bar_total: float | None = None
    bar_steps: float = 0  # how far any bar has moved, in all
    step_offset: float = 0  # for loops that count steps anew each epoch
    printed_step: float | None = None
    headed_epoch: float | None = None  # for loops that print the epoch on a line of its own
    heading: str = ""  # that line

    def table(self, name: str) -> Table:
        """`name` is a source, `eval_` and a source, or PROGRESS."""
        if name not in self.tables:
            self.tables[name] = Table(_PROGRESS_ROWS if name == PROGRESS else self.max_points)
        return self.tables[name]

    def leading_source(self, prefix: str = "") -> str | None:
        counts = {name: self.tables[prefix + name].seen for name in SOURCES if prefix + name in self.tables}
        if counts.get("bare", 3) < 3:  # a lone "loss: 1.0" may be a setting or prose
            del counts["bare"]
        enough = [name for name, count in counts.items() if count >= 3 and name != "bare"]
        return enough[0] if enough else next((name for name, count in counts.items() if count), None)

    def has_full_bar(self) -> bool:
        bar = self.tables[PROGRESS].last if PROGRESS in self.tables else {}
        return self.readings > 0 and 0 < (self.bar_total or 0) <= bar.get("step", 0)

    def moment(self) -> Moment:
        bar = self.tables[PROGRESS].last if PROGRESS in self.tables else {}
        under_way = 0 < bar.get("step", 0) < (self.bar_total or 0)
        return Moment(self.readings, self.bar_steps, under_way, self.ending is not None)

    def add_crash(self, crash: Crash) -> None:
        self.settle_crashes()
        if crash.repeatable and crash.kind in self.survived:
            return
        for index, known in enumerate(self.crashes):
            if known.kind == crash.kind:
                self.crashes[index] = known.seen_again(crash)
                return
        if len(self.crashes) < _MAX_CRASHES:
            self.crashes.append(crash)

    def split_crashes(self) -> tuple[list[Crash], list[Crash]]:
        """Those that still stand, and those that training went on after."""
        now = self.moment()
        outlived = [crash for crash in self.crashes if crash.outlived_by(now)]
        return [crash for crash in self.crashes if crash not in outlived], [*self.survived.values(), *outlived]

    def settle_crashes(self) -> None:
        self.crashes, survived = self.split_crashes()
        self.survived = {crash.kind: crash for crash in survived[:_MAX_CRASHES]}
