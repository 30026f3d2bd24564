"""`xpulse log` on a small log, on dense 1 GB logs against a bare Python loop, and on a 100 MB line.

The logs are simulated. Times are CPU seconds. `python -m benchmarks.bench_logs 100` uses 100 MB instead of 1,000.
"""

import json
import math
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.scorecard import Scorecard, measure

XPULSE = [sys.executable, "-m", "xpulse", "log"]
FIRST_STEP = 10_000_000  # so that all have as many digits
NUMBER = r"([\d.eE+-]+)"
# For each trainer: its line, and the pattern with which the bare loop takes the same numbers out of it.
LAYOUTS = {
    "Trainer": (
        "{{'loss': {loss:.4f}, 'grad_norm': {norm}, 'learning_rate': {rate}, 'epoch': {epoch:.2f}}}\n",
        f"'loss': {NUMBER}, 'grad_norm': {NUMBER}, 'learning_rate': {NUMBER}, 'epoch': {NUMBER}",
    ),
    "Trainer with bars": (
        "\r{percent:3d}%|███▍      | {step}/99999999 [1:02:03<4:05:06,  1.20it/s]\r    \r"
        "{{'loss': {loss:.4f}, 'grad_norm': {norm}, 'learning_rate': {rate}, 'epoch': {epoch:.2f}}}\n",
        rf"\| (\d+)/(\d+) \[|'loss': {NUMBER}, 'grad_norm': {NUMBER}, 'learning_rate': {NUMBER}, 'epoch': {NUMBER}",
    ),
    "Megatron": (
        " iteration {step:8}/99999999 | consumed samples: {step:12} | elapsed time per iteration (ms): 912.3 | "
        "learning rate: {rate:.3E} | global batch size:    64 | lm loss: {loss:E} | loss scale: 1.0 | "
        "grad norm: {norm:.3f} | number of skipped iterations:   0 | number of nan iterations:   0 |\n",
        rf"iteration +(\d+)/.*?\(ms\): {NUMBER} \| learning rate: {NUMBER}.*?lm loss: {NUMBER}.*?grad norm: {NUMBER}",
    ),
    "plain": ("step {step} loss {loss:.4f} accuracy {epoch:.3f}\n", rf"step (\d+) loss {NUMBER} accuracy {NUMBER}"),
}
BARE_LOOP = """
import re, sys
search = re.compile(sys.argv[2]).search
for line in open(sys.argv[1], encoding="utf-8"):
    found = search(line)
    if found:
        numbers = [float(text) for text in found.groups() if text]
"""


def write_log(path, layout, size):
    """Returns the last step. Formatting each line would take longer than reading it, so blocks of them are reused."""
    chance, block, number = random.Random(0), "", FIRST_STEP // 10_000 - 1
    count = min(10_000, size // 200)
    with path.open("w", encoding="utf-8", newline="") as file:
        while (done := file.tell() / size) < 1:
            number += 1
            if number % 20 == 0:
                shared = {"rate": 2e-4 * (1 - done) + 1e-9 / 3, "epoch": done, "percent": int(100 * done)}
                level = 1 + 2 * math.exp(-5 * done)
                block = "".join(
                    layout.format(step=f"@@@@{at:04}", loss=level + chance.random() / 5, norm=chance.random(), **shared)
                    for at in range(count)
                )
            file.write(block.replace("@@@@", str(number)))
    return number * 10_000 + count - 1


def judged(log):
    with log.with_suffix(".json").open("w") as output:
        cost = measure([*XPULSE, log, "--json"], stdout=output)
    return cost, json.loads(log.with_suffix(".json").read_text(encoding="utf-8"), object_hook=_only_the_answer)


def _only_the_answer(found):
    """Keeps this process small, since a child's peak memory starts at its parent's."""
    return found if "verdict" in found else found.get("step")


def main():
    card, megabytes = Scorecard(), int(sys.argv[1]) if sys.argv[1:] else 1000
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "train.log")
        write_log(log, LAYOUTS["Trainer with bars"][0], 50_000)
        costs = [measure([*XPULSE, log]) for _ in range(5)]
        card.at_most("a 50 kB log, to the terminal: CPU time, best of 5", min(cost.cpu_s for cost in costs), 0.5, "s")
        card.note("  wall time, best of 5", min(cost.wall_s for cost in costs), "s")

        for name, (layout, pattern) in LAYOUTS.items():
            last_step = write_log(log, layout, megabytes * 10**6)
            if "{step" not in layout:  # its readings are counted from 1
                last_step -= FIRST_STEP - 1
            bare = measure([sys.executable, "-c", BARE_LOOP, log, pattern])
            cost, answer = judged(log)
            card.note(f"{megabytes:,} MB, {name}: the bare loop", bare.cpu_s, "s")
            card.at_most("  xpulse, as a multiple of that", cost.cpu_s / bare.cpu_s, 2, "×")
            card.at_most("  peak memory", cost.peak_mib, 300, "MiB")
            card.holds(
                f"  healthy, and ends on step {last_step:,}",
                (answer["verdict"], answer["points"][-1]) == ("healthy", last_step),
            )

        lines = {
            "readings": LAYOUTS["Trainer"][0].strip(),
            "one word": "x" * 100,
            "a near miss": "Error: step loss {{' [1/",
        }
        for name, layout in lines.items():
            write_log(log, layout, 100 * 10**6)
            cost, _ = judged(log)
            card.at_most(f"a 100 MB line of {name}", cost.cpu_s, 30, "s")
            card.at_most("  peak memory", cost.peak_mib, 300, "MiB")
    card.finish()


if __name__ == "__main__":
    main()
