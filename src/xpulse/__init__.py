"""Read a training log, analyse a profiler trace, or take a snapshot of this machine's cards.

The names in `__all__` are public, as are the commands, their JSON and the /api/v1 routes. Every module is private.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xpulse.model.errors import XpulseError

__version__ = "0.1.0"
__all__ = ["XpulseError", "__version__", "analyse_trace", "read_log", "snapshot"]


def read_log(path: str | os.PathLike[str], /, *more: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of `xpulse log --json`, for the files or the folder of one job. Raises XpulseError if unreadable."""
    return _call("read_log", [os.path.expanduser(each) for each in (path, *more)])  # noqa: PTH111


def analyse_trace(path: str | os.PathLike[str], /) -> dict[str, Any]:
    """The fields of `xpulse trace --json`, for a trace or a folder of ranks. Raises XpulseError if unreadable."""
    return _call("analyse_trace", os.path.expanduser(path))  # noqa: PTH111


def snapshot() -> dict[str, Any]:
    """The fields of `xpulse snapshot --json`. A failing driver is listed in `errors`, and raises nothing."""
    return _call("snapshot")


def load_ipython_extension(shell: object) -> None:
    """`%load_ext xpulse`"""
    import_module("xpulse.notebook.extension").load(shell)


def unload_ipython_extension(shell: object) -> None:
    """`%unload_ext xpulse`"""
    import_module("xpulse.notebook.extension").unload(shell)


def _call(name: str, *arguments: object) -> dict[str, Any]:
    # By name, because every command and the agent import this file, and must not load what it leads to.
    result: dict[str, Any] = getattr(import_module("xpulse._api"), name)(*arguments)
    return result


if not TYPE_CHECKING:  # a type checker would take any name to exist

    def __getattr__(name: str) -> object:
        if name != "XpulseError":
            raise AttributeError(f"module 'xpulse' has no attribute {name!r}")
        return import_module("xpulse.model.errors").XpulseError
