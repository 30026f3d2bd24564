"""Checks of what this user may learn about processes. They say nothing where there is no /proc."""

import re
from collections.abc import Iterator

from xpulse.cli.checks.outcome import Outcome, Situation, outcome
from xpulse.formats.cgroups import cpu_limits, memory_limits
from xpulse.model.catalogue import message
from xpulse.sources.host.visibility import hides_other_users, in_own_pid_namespace

_CAPABILITY_BITS = {"CAP_DAC_READ_SEARCH": 2, "CAP_SYS_PTRACE": 19}
_CAP_DAC_OVERRIDE = 1  # includes CAP_DAC_READ_SEARCH


def process_ids(situation: Situation) -> Iterator[Outcome]:
    if in_own_pid_namespace(situation.root / "proc"):
        yield outcome("process_ids", "warning" if situation.reading.devices else "note", "container")
    elif situation.read("/proc/self/status"):
        yield outcome("process_ids", "ok", "host")


def other_users(situation: Situation) -> Iterator[Outcome]:
    if not situation.read("/proc/self/status"):
        return
    if hides_other_users(situation.root / "proc"):
        yield outcome("other_users", "warning", "hidden")
    elif lacking := _lacking_capabilities(situation):
        yield outcome("other_users", "note", "partly", capabilities=lacking)
    else:
        yield outcome("other_users", "ok", "wholly")


def tracing(situation: Situation) -> Iterator[Outcome]:
    if not situation.read("/proc/self/status"):
        return
    scope = situation.read("/proc/sys/kernel/yama/ptrace_scope") or "0"
    if scope == "3":
        yield outcome("tracing", "note", "forbidden")
    elif "CAP_SYS_PTRACE" not in _lacking_capabilities(situation):
        yield outcome("tracing", "ok", "any")
    elif scope == "0":
        yield outcome("tracing", "ok", "own")
    else:
        yield outcome("tracing", "note", "yama", scope=scope)


def limits(situation: Situation) -> Iterator[Outcome]:
    """Of this shell's control group and its parents, which a job started here shares."""
    memory_bytes = [limit.limit_bytes for limit in memory_limits("self", situation.root)]
    cores = [limit.cores for limit in cpu_limits("self", situation.root)]
    found = [message("check.limits.memory", gib=min(memory_bytes) / 2**30)] if memory_bytes else []
    found += [message("check.limits.cores", cores=min(cores))] if cores else []
    if found:
        yield outcome("limits", "note", "limited", limits=found)


def _lacking_capabilities(situation: Situation) -> list[str]:
    found = re.search(r"^CapEff:\s*([0-9a-f]+)", situation.read("/proc/self/status"), re.MULTILINE)
    bits = int(found[1], 16) if found else 0
    if bits >> _CAP_DAC_OVERRIDE & 1:
        bits |= 1 << _CAPABILITY_BITS["CAP_DAC_READ_SEARCH"]
    return [name for name, bit in _CAPABILITY_BITS.items() if not bits >> bit & 1]
