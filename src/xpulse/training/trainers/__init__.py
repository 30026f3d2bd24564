"""One file per trainer. Each module here that lists `RULES` is found by itself."""

import pkgutil
from importlib import import_module

from xpulse.training.trainers.rules import Rule

# What many trainers have in common is tried before or after each one's own rules, and the guesswork of `plain` last.
_FIRST, _LAST = ("notices", "options"), ("huggingface", "tables", "bars", "plain")
_OWN = [found.name for found in pkgutil.iter_modules(__path__) if found.name not in (*_FIRST, *_LAST, "rules")]
# A rule that reads a loss ends the line's turn, so those come after the others.
_RULES: list[Rule] = sorted(
    (rule for name in (*_FIRST, *_OWN, *_LAST) for rule in import_module(f"{__name__}.{name}").RULES),
    key=lambda rule: rule.reads_loss,
)
_WORDS = tuple(dict.fromkeys(word for rule in _RULES for word in rule.words))


def rules_for(lowered_line: str) -> tuple[Rule, ...]:
    present = set(filter(lowered_line.__contains__, _WORDS))
    return tuple(rule for rule in _RULES if not present.isdisjoint(rule.words)) if present else ()
