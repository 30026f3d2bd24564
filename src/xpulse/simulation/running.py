"""Runs the simulated fleet in a process of its own, so that it takes no time from the server's."""

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec

from xpulse.agent.child import child_command, when_parent_ends
from xpulse.agent.connection import ServerAddress
from xpulse.model.errors import XpulseError
from xpulse.simulation.fleet import INTERVAL_MS, demo_fleet
from xpulse.simulation.reporter import Reporter
from xpulse.simulation.stage import HISTORY_MS, Stage, start_scenes

_MOST_THREADS = 40  # each report waits for a commit of up to 50 ms
_JOBS_AGE_MS = HISTORY_MS + 5_400_000


@dataclass(frozen=True)
class Order:
    nodes: int
    folder: str
    server: ServerAddress


@contextlib.contextmanager
def simulated_fleet(order: Order, on_ready: Callable[[], None]) -> Iterator[None]:
    """`on_ready` is called once the first nodes have sent their history. A large fleet goes on filling in."""
    pipe = subprocess.PIPE
    with subprocess.Popen(child_command(__name__), stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True) as child:
        assert child.stdin and child.stdout
        child.stdin.write(msgspec.json.encode(order) + b"\n")
        threading.Thread(target=_await_sign, args=(child.stdout, on_ready), daemon=True).start()
        try:
            yield
        finally:
            child.stdin.close()
            try:
                child.wait(timeout=10)
            except subprocess.TimeoutExpired:
                child.kill()


def _await_sign(output: IO[bytes], on_ready: Callable[[], None]) -> None:
    if output.readline():
        on_ready()


def main() -> None:
    logging.basicConfig(format="xpulse: %(message)s")
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    stop = threading.Event()
    when_parent_ends(stop.set)
    started_ms = _now_ms()
    stage = Stage(demo_fleet(order.nodes, started_ms - _JOBS_AGE_MS), started_ms, Path(order.folder), order.server)
    with contextlib.ExitStack() as stack:
        scenes = [stack.enter_context(contextlib.closing(scene)) for scene in start_scenes(stage)]
        reporters = [stack.enter_context(contextlib.closing(Reporter(node, stage, scenes))) for node in stage.fleet]
        shares = [reporters[first::_MOST_THREADS] for first in range(min(_MOST_THREADS, len(reporters)))]
        caught_up = threading.Semaphore(0)
        for share in shares:
            threading.Thread(target=_report, args=(share, caught_up, stop), daemon=True).start()
        for _ in shares:
            while not caught_up.acquire(timeout=0.2):
                if stop.is_set():
                    return
        os.write(1, b"ready\n")
        for scene in scenes:
            threading.Thread(target=scene.play, daemon=True).start()
        stop.wait()


def _report(share: Sequence[Reporter], caught_up: threading.Semaphore, stop: threading.Event) -> None:
    """Nodes join one at a time, so that those already live stay live while the others send their history."""
    joined = 0
    while not stop.is_set():
        try:
            for reporter in share[: joined + 1]:
                reporter.report_until(_now_ms())
        except XpulseError:  # the server is busy with other nodes' history, or stopping
            stop.wait(0.2)
            continue
        if not joined:
            caught_up.release()
        joined = min(joined + 1, len(share))
        if joined == len(share):
            stop.wait(INTERVAL_MS / 6000)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
