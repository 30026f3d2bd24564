"""Which rank is to blame when all stand still, and when standing still is no hang."""

import pytest

from xpulse.capture.stacks import Stacks
from xpulse.capture.standstill import Snapshot, is_still
from xpulse.diagnosis.engine import diagnose
from xpulse.diagnosis.evidence import (
    HELD_MEMORY,
    MOVED_DATA,
    RUNNING,
    WAITING_FOR_CORE,
    Evidence,
    Rival,
    Series,
    Worker,
)

TORCH = "/usr/lib/python3/site-packages/torch"
MAIN = ("main", "/work/train.py", 90)
REDUCING = (MAIN, ("sync", "/work/train.py", 40), ("all_reduce", f"{TORCH}/distributed/distributed_c10d.py", 1))
READING = (MAIN, ("read_shard", "/work/data.py", 7))
LOGGING = (MAIN, ("log_loss", "/work/train.py", 55))  # `loss.item()` shows no frame of PyTorch's
SAVING = (MAIN, ("keep", "/work/train.py", 70), ("save", f"{TORCH}/serialization.py", 1))
SERVING = (MAIN, ("run_forever", "/usr/lib/python3.11/asyncio/base_events.py", 1))
STEPPING = (MAIN, ("step", f"{TORCH}/optim/adam.py", 1))


def judged(*stacks, still_s=60, moving=()):
    def worker(rank, stack):
        times = [10**12] if rank in moving else [10**12, 10**12 + 1000 * still_s]
        return Worker(
            rank, f"node{rank // 2}", 100 + rank, snapshots=[Snapshot(at, {"MainThread": stack}) for at in times]
        )

    verdict = diagnose(Evidence(workers=[worker(*one) for one in enumerate(stacks)]))
    assert all(verdict.to_json(language)["headline"] for language in ("en", "zh"))
    return verdict.cause, verdict.ranks, verdict.place.function, verdict.place.node


@pytest.mark.parametrize(
    ("stacks", "blamed"),
    [
        ([REDUCING, READING], ((1,), "read_shard", "node0")),
        ([LOGGING, LOGGING, READING, LOGGING], ((2,), "read_shard", "node1")),
        ([LOGGING, LOGGING, LOGGING, REDUCING, LOGGING, READING], ((5,), "read_shard", "node2")),
        ([REDUCING, REDUCING, READING, READING], ((2, 3), "read_shard", "node1")),
        ([READING], ((0,), "read_shard", "node0")),
        ([REDUCING, REDUCING], ((), "sync", None)),
        ([REDUCING], ((), "sync", None)),
    ],
)
def test_the_odd_rank_is_named(stacks, blamed):
    assert judged(*stacks) == ("hang", *blamed)


def test_saving_serving_and_a_peer_that_works_are_no_hang():
    assert judged(REDUCING, SAVING)[0] is None
    assert judged(SERVING)[0] is None
    assert judged(REDUCING, READING, moving=[1])[0] is None
    assert judged(REDUCING, READING, still_s=2)[0] is None
    assert judged(REDUCING, SAVING, still_s=900)[:3] == ("hang", (1,), "keep")


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [({READING: 999, LOGGING: 1}, True), ({READING: 999, STEPPING: 1}, False), ({STEPPING: 1000}, True)],
)
def test_one_glimpse_of_a_step_shows_that_a_process_moves(seen, verdict):
    assert is_still(Stacks("ptrace", 1000, {"MainThread": seen})) is verdict


@pytest.mark.parametrize(("waits", "cause"), [([50, 48, 52], "cpu-contention"), ([2, 90, 3], None)])
def test_waiting_for_a_core_counts_only_if_it_lasts(waits, cause):
    worker = Worker(0, "a", 7, rivals=[Rival(8, "gzip", 99)])
    worker.metrics |= {WAITING_FOR_CORE: Series.of([1, 2, 3], waits), RUNNING: Series.of([1, 2, 3], [50] * 3)}
    verdict = diagnose(Evidence(workers=[worker]))
    assert verdict.cause == cause
    assert ("`gzip` (PID 8" in verdict.headline.render("en")) == bool(cause)


@pytest.mark.parametrize(
    ("running", "mib_s", "card_pct", "still_s", "verdict"),
    [
        (99, 0, 0, 60, "unclear"),
        (2, 50, 100, 60, "unclear"),
        (2, 0.1, 0, 60, "failed"),
        (99, 0, 100, 60, "failed"),
        (99, 0, 0, 400, "failed"),
    ],
)
def test_a_long_call_that_works_is_not_yet_a_hang(running, mib_s, card_pct, still_s, verdict):
    times = [10**12 + 250 * still_s * part for part in range(5)]
    evidence = Evidence()
    for rank, stack in enumerate([REDUCING, READING]):
        snapshots = [Snapshot(at, {"MainThread": stack}) for at in (times[0], times[-1])]
        evidence.workers.append(worker := Worker(rank, "a", 7 + rank, str(rank), snapshots=snapshots))
    worker.metrics[RUNNING], worker.metrics[WAITING_FOR_CORE] = (Series.of(times, [pct] * 5) for pct in (running, 0))
    worker.metrics[MOVED_DATA] = Series.of(times, [mib_s * at / 1000 for at in times])
    evidence.node("a").card("1").metrics["utilization_pct"] = Series.of(times, [card_pct] * 5)
    found = diagnose(evidence)
    assert found.verdict == verdict
    assert all("read_shard" in found.headline.render(language) for language in ("en", "zh"))


@pytest.mark.parametrize(("ranks", "verdict"), [([None], "unclear"), ([0, 1], "failed")])
def test_ranks_that_all_spin_in_one_place_wait_for_their_unseen_cards(ranks, verdict):
    times = [10**12, 10**12 + 60_000]
    workers = [Worker(rank, "a", snapshots=[Snapshot(at, {"MainThread": (MAIN,)}) for at in times]) for rank in ranks]
    for worker in workers:
        worker.metrics[RUNNING], worker.metrics[WAITING_FOR_CORE] = (Series.of(times, [pct] * 2) for pct in (99, 0))
    assert diagnose(Evidence(workers=workers)).verdict == verdict


@pytest.mark.parametrize(
    ("held", "free_mib", "cause", "findings"),
    [
        ([2 * second + 300 * (second % 2) for second in range(20)], 9000, "memory-leak", ["process-growing"]),
        (range(20), 90_000, None, ["process-growing"]),
        (range(20), 900_000, None, []),
        (range(11), 9000, None, []),
        ([min(50 * second, 400) for second in range(20)], 9000, None, []),
        ([0] * 10 + [500] * 10, 9000, None, []),
    ],
    ids=["leak", "slow leak", "harmless", "short look", "warm-up", "one jump"],
)
def test_only_steady_growth_of_a_process_is_a_leak(held, free_mib, cause, findings):
    worker = Worker(0, "a", 7, free_memory_mib=free_mib)
    worker.metrics[HELD_MEMORY] = Series.of([1000 * second for second in range(len(held))], held)
    verdict = diagnose(Evidence(workers=[worker])).to_json("zh")
    assert (verdict["cause"], [one["id"] for one in verdict["findings"]]) == (cause, findings)
    assert [one["text"][:5] for one in verdict["chain"]] == ["PID 7"] * bool(cause)
