"""A hardware or system fault, and what it means. Its words are the catalogue's `faults.topic` and `.action`."""

from dataclasses import dataclass
from typing import Literal

from xpulse.model.catalogue import Message, message
from xpulse.model.findings import Severity

FaultKind = Literal[
    "xid",
    "sxid",
    "fallen-off-bus",
    "oom-kill",
    "pcie-aer",
    "link-down",
    "nfs-timeout",
    "disk-error",
    "machine-check",
    "ascend",
]
Blame = Literal["hardware", "application", "after-effect"]


@dataclass(frozen=True)
class Fault:
    """`topic` is a key of TOPICS. `device` is a card's number, where the report gives that and not its address."""

    kind: FaultKind
    topic: str
    code: int | None = None
    bus_id: str | None = None
    device: str | None = None
    pid: int | None = None
    subject: str | None = None  # the process, disk, port or server that the report names

    @property
    def meaning(self) -> "Meaning":
        return TOPICS.get(self.topic, TOPICS["unknown"])

    @property
    def label(self) -> str | None:
        """The code as its vendor writes it."""
        if self.code is None:
            return None
        return (
            f"{self.code:08X}" if self.kind == "ascend" else f"{'SXid' if self.kind == 'sxid' else 'Xid'} {self.code}"
        )

    @property
    def words(self) -> Message:
        return message(f"faults.topic.{self.topic if self.topic in TOPICS else 'unknown'}")

    @property
    def title(self) -> Message:
        named = message("faults.about", words=self.words, subject=self.subject) if self.subject else self.words
        return message("faults.coded", code=self.label, words=named) if self.label else named

    @property
    def advice(self) -> Message:
        return message(f"faults.action.{self.meaning.action}")


@dataclass(frozen=True)
class Sighting:
    """A fault as an agent reports it. An old one was in the kernel's ring long before the agent looked."""

    time_ms: int
    fault: Fault
    text: str = ""
    is_old: bool = False
    count: int = 1


@dataclass(frozen=True)
class Meaning:
    """Critical means that work on that card or node stops or cannot be trusted. An unknown blame is None."""

    blame: Blame | None
    severity: Severity
    action: str


def is_same_address(first: str | None, second: str | None) -> bool:
    """Xid lines omit the PCI function, lspci omits the domain, and NVML pads the domain to eight digits."""
    return first is not None and second is not None and _slot_of(first) == _slot_of(second)


def _slot_of(bus_id: str) -> list[str]:
    parts = [part.lstrip("0") for part in bus_id.lower().partition(".")[0].split(":")]
    return ["", *parts][-3:]


def _topics(blame: Blame | None, severity: Severity, **actions: str) -> dict[str, Meaning]:
    return {topic: Meaning(blame, severity, action) for topic, action in actions.items()}


# Actions follow NVIDIA's Xid catalogue and Huawei's handling levels. The blame is our own judgement.
TOPICS = {
    **_topics(
        "hardware",
        "critical",
        off_bus="reboot",
        heartbeat_lost="reset",
        card_stopped="reset",
        firmware="reset",
        start_failed="reset",
        memory_uncorrectable="reset_memory",
        memory_contained="restart_watch",
        memory_uncontained="reset_memory",
        remap_failed="replace",
        rows_exhausted="replace",
        core_memory="restart_watch",
        wrong_results="replace",
        unit_retired="reset",
        power_cable="power",
        power_regulator="power",
        fatally_hot="cooling",
        card_link="card_link",
        switch_fatal="switch",
        pcie_fatal="reseat",
        machine_uncorrected="host_hardware",
        disk_failed="disk",
    ),
    **_topics(
        "hardware",
        "warning",
        row_remapped="reset_later",
        memory_corrected="watch",
        memory_scrubbed="reset_later",
        too_hot="cooling",
        overcurrent="power",
        cpu_link="watch",
        card_link_recovered="watch",
        lanes_failed="cable",
        port_down="cable",
        pcie_uncorrected="reseat",
        machine_check="host_hardware",
        nfs_timeout="nfs",
        disk_error="disk",
    ),
    **_topics(
        "hardware",
        "info",
        switch_nonfatal="watch",
        pcie_corrected="pcie_watch",
        machine_corrected="host_watch",
        removable_media="ignore",
    ),
    **_topics(
        "application",
        "warning",
        illegal_instruction="debug",
        bad_address="debug",
        kernel_stuck="restart_watch",
        bad_command="restart_watch",
        video_engine="restart_watch",
        host_oom="host_memory",
        cgroup_oom="memory_limit",
    ),
    **_topics("application", "info", link_privilege="debug", interrupted="ignore"),
    **_topics("after-effect", "info", channel_stopped="follow", clean_up="follow", detail="follow"),
    **_topics("after-effect", "warning", needs_reset="reset", needs_reboot="reboot", not_ready="check_card"),
    **_topics(None, "warning", switch_timeout="reset", core_check="restart_watch", driver_error="look_up"),
    **_topics(None, "warning", unknown="look_up"),
}
