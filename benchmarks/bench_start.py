"""How soon the commands that people type most often answer, with 8 cards behind each driver's stand-in."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.scorecard import Scorecard, measure
from tests.standins import Dcmi, NpuSmi, Nvml

ROUNDS, TARGET_S = 21, 0.3
XPULSE = Path(sys.executable).with_name("xpulse")


def main():
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        cases = {"a bare Python": ([sys.executable, "-c", ""], {}), "--help": ([XPULSE, "--help"], {})}
        cases["snapshot, no cards"] = ([XPULSE, "snapshot"], {})
        for driver in (NpuSmi, Dcmi, Nvml):
            stand_in = driver(Path(folder) / driver.file_name, cards=8, busy_cards=8, pid=os.getpid())
            cases[f"snapshot, {driver.file_name}"] = ([XPULSE, "snapshot"], stand_in.environment)
        # An installed package has its bytecode, and a checkout gets it in the first round.
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        rounds = [
            {name: measure(command, env=inherited | more) for name, (command, more) in cases.items()}
            for _ in range(1 + ROUNDS)
        ][1:]
    card.holds("every run ended well", not any(cost.status for one in rounds for cost in one.values()))
    for name in cases:
        wall_s, what = median(one[name].wall_s for one in rounds), f"{name}: median of {ROUNDS}"
        card.note(what, wall_s, "s") if name == "a bare Python" else card.at_most(what, wall_s, TARGET_S, "s")
        card.note("  CPU time, with its children", median(one[name].cpu_s for one in rounds), "s")
    card.finish()


main()
