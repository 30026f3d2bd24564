"""What a capture and continuous sampling cost a real PyTorch job, and whether 200 captures change its losses.

    python -m benchmarks.bench_capture [overhead] [series]

Step times are the main thread's CPU time. Each treatment has a job of its own, and only one job runs at a time.
Steps during a capture are set against that job's steps just before and after it, and all else against the control's
in the same round.
"""

import itertools
import random
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.scorecard import Scorecard
from tests.capture.running import Nursery
from tests.support.commands import eventually
from xpulse.capture.options import CaptureOptions
from xpulse.capture.sampling import CONTINUOUS_RATE_HZ, sample_stacks
from xpulse.capture.session import capture

ROUNDS, STEPS, CAPTURES = 15, 10, 200
SERIES = {
    "checkpointing and loader workers": ["--checkpoint", "--workers", 2, "--epoch", 200],
    "torch.compile": ["--compile"],
    "two ranks on gloo": [],
}


def traced(folder, jobs, **options):
    processes = capture(folder, [job.pid for job in jobs], options=CaptureOptions(**options)).processes
    for process in processes:
        # On a busy machine, a very short capture may fall between two operators.
        assert process.kind == "trace" or [note.key for note in process.notes[:1]] == ["capture.no_operators"], process
    return processes[0]


def next_steps(job):
    first = len(job.steps()) + 2  # one of them may have been stopped midway
    return eventually(lambda: len(job.steps()) >= first + STEPS and job.steps()[first:])


def step_s(steps):
    return median(step.cpu_s for step in steps)


def children_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def overhead(card, nursery, folder):
    def untouched(job):
        return {"untouched": step_s(next_steps(job))}

    def captured(job, name, **options):
        before = next_steps(job)
        first = len(job.steps())
        process = traced(folder, [job], steps=STEPS, **options)
        during = [step for step in job.steps()[first:] if step.is_profiled][1:]
        after = next_steps(job)
        around_s = step_s(before + after)
        stall = process.stall_s / STEPS / median(step.wall_s for step in before + after)
        return {name: step_s(during) / around_s, f"after {name}": step_s(after), f"stall {name}": stall}

    def sampled(job):
        first = len(job.steps()) + 5
        sample_stacks(job.pid, 1.0, CONTINUOUS_RATE_HZ)
        return {"sampled": step_s(job.steps()[first:])}

    treatments = [
        untouched,
        sampled,
        lambda job: captured(job, "a capture"),
        lambda job: captured(job, "a capture with --memory", memory=True),
        lambda job: captured(job, "a capture with --memory --html", memory=True, shapes=True),
    ]
    pairs = []
    for treatment in treatments:
        pairs.append((treatment, job := nursery.start("--transformer")))
        job.send(signal.SIGSTOP)
    rounds, shuffler = [], random.Random(0)
    for _ in range(ROUNDS):
        rounds.append({})
        for treatment, job in shuffler.sample(pairs, len(pairs)):
            job.send(signal.SIGCONT)
            rounds[-1] |= treatment(job)
            job.send(signal.SIGSTOP)

    control = [each["untouched"] for each in rounds]
    spread = quantiles(control, n=10, method="inclusive")[-1] / median(control)

    def typical(name):
        return median(each[name] for each in rounds)

    def ratio(name):
        return median(each[name] / each["untouched"] for each in rounds)

    card.note("untouched step of a small transformer", median(control) * 1000, "ms")
    card.note("spread of the untouched control: ninth decile over median", spread, "×")
    for name in ("a capture", "a capture with --memory", "a capture with --memory --html"):
        card.at_most(f"step time during {name}", typical(name), 1.5, "×")
        card.at_most(f"step time after {name}", ratio(f"after {name}"), spread, "×")
        card.note(f"stall of {name}, for each step captured", typical(f"stall {name}"), "steps")
    card.at_most("step time under continuous sampling", ratio("sampled"), spread, "×")

    job.send(signal.SIGCONT)
    began, cpu_s = time.monotonic(), children_cpu_s()
    sample_stacks(job.pid, 10.0, CONTINUOUS_RATE_HZ)
    card.note("the sampler's own share of a core", 100 * (children_cpu_s() - cpu_s) / (time.monotonic() - began), "%")
    nursery.end_jobs()


def series(card, nursery, folder):
    def start(name, *more):
        arguments = [*SERIES[name], *more]
        return nursery.start_ranks(*arguments) if "ranks" in name else [nursery.start(*arguments)]

    for name in SERIES:
        jobs, resident = start(name, "--pause", 0.003), []
        kinds = itertools.cycle(
            [{"duration_s": 0.02}, {"duration_s": 0.02, "memory": True, "shapes": True}, {"steps": 1}]
        )
        for options in itertools.islice(kinds, CAPTURES):
            traced(folder, jobs, **options)
            resident.append(psutil.Process(jobs[0].pid).memory_info().rss / 2**20)
        jobs[0].wait_until_left_alone()
        remarks, losses = jobs[0].remarks(), [step.loss for step in jobs[0].steps()]
        nursery.end_jobs()
        untouched = start(name, "--steps", len(losses))[0]
        eventually(lambda untouched=untouched: "cleaned up" in untouched.remarks(), timeout=3600)
        is_same = losses == [step.loss for step in untouched.steps()]
        card.holds(f"{CAPTURES} captures, {name}: {len(losses):,} losses bit-identical", is_same)
        card.holds(f"  nothing added to the job's log {remarks[:1] or ''}", not remarks)
        card.note("  memory growth from the 10th capture to the last", resident[-1] - resident[9], "MiB")
        nursery.end_jobs()


def main():
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        nursery = Nursery(Path(folder))
        try:
            for part in (overhead, series):
                if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                    part(card, nursery, Path(folder) / "capture")
        finally:
            nursery.close()
    card.finish()


if __name__ == "__main__":
    main()
