"""What a loop prints beside its loss, under names of its own. Read from the kept lines, and only when a check asks."""

import re
from collections.abc import Sequence

import numpy as np

from xpulse.training.checks.noise import overall_change
from xpulse.training.table import MAX_COLUMNS, Floats, Rows
from xpulse.training.values import NUMBER, metric_name

_MOST_LINES = 400
# A number that goes on into a unit, a fraction or a clock is no measure.
_PAIR = re.compile(
    r"(?<![\w@/.])(?:([^\W\d]\w{0,20}) (?=[^\W_]{1,20}\b))?([^\W\d][\w@/.-]{0,60})['\"]?(?: ?[:=：] *| +)"
    rf"({NUMBER})(?![\w/:]|\.\d)"
)
_OF_AN_EPISODE = {"ep", "episode", "episodes", "episodic", "rollout"}
_QUALIFIERS = {
    *("mean", "avg", "average", "total", "sum", "running", "moving", "cumulative", "last"),
    *("train", "eval", "test", "charts", *_OF_AN_EPISODE),
}
REWARD_HINT = re.compile(r"(?i)rew|ret|score")


def words_of(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name))


def printed(quotes: Sequence[str]) -> dict[str, tuple[Rows, Floats]]:
    """The rows and values of each `name number` in an even sample of `quotes`."""
    found: dict[str, dict[int, float]] = {}
    for row in np.linspace(0, len(quotes) - 1, min(len(quotes), _MOST_LINES)).round().astype(int).tolist():
        for before, label, value in _PAIR.findall(quotes[row]):
            name = metric_name(f"{before} {label}")
            if name in found or len(found) < MAX_COLUMNS:
                found.setdefault(name, {}).setdefault(row, float(value))
    return {name: (np.array(list(rows)), np.array(list(rows.values()))) for name, rows in found.items()}


def is_reward(name: str, values: Floats, line: str) -> bool:
    """Whether it is an episode's reward or return. `line` is one that it was printed on."""
    words = words_of(name)
    noun = " ".join(words - _QUALIFIERS)
    if noun in ("reward", "rewards", "rew", "return", "returns") or (noun == "ret" and words & _OF_AN_EPISODE):
        return True
    if noun != "score" or re.search(r"\d", name) or not len(values):
        return False
    if words & _OF_AN_EPISODE or "episode" in line.lower():
        return True
    # A supervised score is a correlation or a percentage at most, or else an error that falls.
    return bool(values.min() < -1 or values.max() > 100) and overall_change(values).rose(4)
