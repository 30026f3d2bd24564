"""Many reports, one commit. Each caller waits for the commit that holds its own."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")
_COMMIT_EVERY_S = 0.02
_BUSY, _BUSY_EVERY_S = 4, 0.1  # a commit costs as much as a dozen reports, so a large fleet waits a little longer


class GroupCommit(Generic[T]):
    def __init__(self, commit: Callable[[list[T]], None]) -> None:
        """`commit` runs on a thread of its own, so that no query can keep it waiting."""
        self._commit = commit
        self._thread = ThreadPoolExecutor(1, "commit")
        self._items: list[T] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._task: asyncio.Task[None] | None = None

    async def add(self, items: Sequence[T]) -> None:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._items += items
        self._waiting.append(done)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        await done

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            items, waiting, started = self._items, self._waiting, loop.time()
            self._items, self._waiting = [], []
            (error,) = await asyncio.gather(
                loop.run_in_executor(self._thread, self._commit, items), return_exceptions=True
            )
            for done in waiting:
                if not done.cancelled():
                    done.set_exception(error) if error else done.set_result(None)
            await asyncio.sleep(started + (_BUSY_EVERY_S if len(waiting) >= _BUSY else _COMMIT_EVERY_S) - loop.time())
