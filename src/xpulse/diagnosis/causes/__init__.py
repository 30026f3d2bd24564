"""One file per cause, each discovered. docs/contributing.md has the steps.

A file has `examine(case)`, which yields the observations of verdict.py, and the `CAUSE` or `CAUSES` that it may name.
The first line of its docstring is what docs/reference.md says of them.
"""

import importlib
import pkgutil
from functools import cache
from types import ModuleType


@cache
def all_files() -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__)]


def named_by(file: ModuleType) -> tuple[str, ...]:
    return tuple(dict.fromkeys(getattr(file, "CAUSES", None) or [file.CAUSE]))
