"""Files that are not plain text logs. Each module here that fits `Container` is found by itself."""

import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Protocol, runtime_checkable

from xpulse.training.run import Run


@runtime_checkable
class Container(Protocol):
    FILE_NAME: str  # a pattern for the end of the names that are tried in a folder

    def recognises(self, start: bytes) -> bool:
        """Whether a file that starts so, once unpacked, is of this format."""

    def read(self, blocks: Iterable[bytes], name: str | None) -> Run:
        """Usually by feeding what it holds to a `LogReader`."""


@cache
def containers() -> list[Container]:
    modules: list[object] = [import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return [module for module in modules if isinstance(module, Container)]


def container_of(start: bytes) -> Container | None:
    return next((container for container in containers() if container.recognises(start)), None)
