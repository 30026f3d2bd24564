"""Control groups, from files written after the kernel's documentation of both versions."""

import os

import pytest

from tests.support.commands import eventually
from xpulse.model.metrics import CPU_THROTTLED, MEMORY_OF_LIMIT
from xpulse.model.readings import CardProcess, Device
from xpulse.sources.host.limits import EVERY_S, Limits
from xpulse.sources.host.workers import Workers

SECOND = {
    "proc/7/cgroup": "0::/job/task",
    "sys/fs/cgroup/job/task/memory.max": "max",
    "sys/fs/cgroup/job/task/cpu.max": "max 100000",
    "sys/fs/cgroup/job/memory.max": "1000",
    "sys/fs/cgroup/job/memory.current": "990",
    "sys/fs/cgroup/job/memory.stat": "anon 400\nshmem 100\ninactive_file 190\nactive_file 300",
    "sys/fs/cgroup/job/cpu.max": "200000 100000",
}
FIRST = {
    "proc/7/cgroup": "5:pids:/other\n4:memory:/job\n3:cpu,cpuacct:/job\n0::/",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712",
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "1000",
    "sys/fs/cgroup/memory/job/memory.usage_in_bytes": "990",
    "sys/fs/cgroup/memory/job/memory.stat": "active_file 1\ntotal_inactive_file 190\ntotal_active_file 300",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
    "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "200000",
    "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.mark.parametrize(("files", "cpu_group"), [(SECOND, "job"), (FIRST, "cpu,cpuacct/job")])
def test_cached_files_do_not_count_and_throttling_is_since_the_last_look(tmp_path, files, cpu_group):
    stat, now = f"sys/fs/cgroup/{cpu_group}/cpu.stat", [1.0]
    write(tmp_path, {**files, stat: "nr_periods 5000\nnr_throttled 4000"})
    limits = Limits(7, tmp_path, clock=lambda: now[0])
    assert limits.read() == {MEMORY_OF_LIMIT: 50}
    write(tmp_path, {stat: "nr_periods 5100\nnr_throttled 4025"})
    now[0] += EVERY_S
    assert limits.read() == {MEMORY_OF_LIMIT: 50, CPU_THROTTLED: 25}


@pytest.mark.parametrize(("group", "found"), [("/ours", {MEMORY_OF_LIMIT: 10}), ("/theirs", {}), ("/../theirs", {})])
def test_our_own_container_s_limit_is_not_pinned_on_a_process_outside_it(tmp_path, group, found):
    files = {"memory.max": "1000", "memory.current": "100", "../theirs/memory.max": "max"}
    write(tmp_path, {f"sys/fs/cgroup/{name}": text for name, text in files.items()})
    write(tmp_path, {"proc/self/cgroup": "0::/ours", "proc/7/cgroup": f"0::{group}"})
    assert Limits(7, tmp_path).read() == found


def test_ranks_that_share_a_limit_report_it_once(tmp_path):
    pids = sorted((os.getpid(), os.getppid()))
    write(tmp_path, {**SECOND, **{f"proc/{pid}/cgroup": "0::/job/task" for pid in pids}})
    workers, cards = Workers(lambda _: True, tmp_path), [Device("nvidia", 0, processes=tuple(map(CardProcess, pids)))]
    found = eventually(lambda: all(one.command for one in workers.read(cards)[0]) and workers.read(cards)[0])
    assert [one.metrics.get(MEMORY_OF_LIMIT) for one in found] == [50, None]
