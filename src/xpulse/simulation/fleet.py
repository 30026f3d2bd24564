"""The made-up nodes of the demo: what each has, and which job it runs."""

from dataclasses import dataclass, replace

from xpulse import __version__
from xpulse.formats import wire
from xpulse.model.catalogue import message
from xpulse.model.readings import CardProcess, Device, SourceStatus, Vendor, Worker

INTERVAL_MS = 3000
CARDS = 8


@dataclass(frozen=True)
class Model:
    vendor: Vendor
    name: str
    memory_mib: int
    idle_w: float
    rated_w: float
    clock_mhz: float


@dataclass(frozen=True)
class Job:
    """It holds `cards_held` cards of each of its nodes, and keeps `cards_used` of those at `load`."""

    name: str
    user: str
    command: str
    load: float
    memory_share: float
    cards_held: int = CARDS
    cards_used: int = CARDS


ASCEND = Model("ascend", "910B3", 65536, 92, 400, 1800)
NVIDIA = Model("nvidia", "NVIDIA H100 80GB HBM3", 81559, 72, 700, 1980)
PRETRAIN = Job("pretrain-13b", "pretrain", "python pretrain_gpt.py --num-layers 40 --micro-batch-size 2", 0.93, 0.88)
FINETUNE = Job("finetune-7b", "research", "python train.py --model qwen2.5-7b --lora-rank 16", 0.86, 0.64)
SERVING = Job("chat-serving", "serving", "vllm serve qwen2.5-72b --tensor-parallel-size 8", 0.55, 0.9)
NOTEBOOK = Job("ablation", "research", "python ablation.py --trials 40", 0.7, 0.3, cards_used=2)
DISTIL = Job("distil-3b", "research", "python distil.py --teacher qwen2.5-32b", 0.9, 0.72)
REWARD = Job("reward-model", "alignment", "python train_reward.py --model qwen2.5-14b", 0.88, 0.8)
# A larger fleet repeats this, each time with jobs of its own.
_PATTERN: tuple[tuple[Model, Job | None], ...] = (
    *[(ASCEND, PRETRAIN)] * 4,
    *[(NVIDIA, FINETUNE)] * 2,
    (NVIDIA, SERVING),
    (ASCEND, NOTEBOOK),
    (ASCEND, None),
    (NVIDIA, None),
)
DEFAULT_NODES = len(_PATTERN)
# In the demo, these take the place of the second pretraining job.
_BROKEN = (*[(ASCEND, DISTIL)] * 2, *[(NVIDIA, REWARD)] * 2)
DEMO_NODES = DEFAULT_NODES + len(_BROKEN)


@dataclass(frozen=True)
class SimulatedNode:
    index: int
    model: Model
    job: Job | None
    job_started_ms: int

    @property
    def name(self) -> str:
        return f"sim-{self.index + 1:03}"

    @property
    def copy(self) -> int:
        """Which repeat of the pattern this node is in. The nodes of a job share it."""
        return self.index // len(_PATTERN)

    @property
    def slots(self) -> list[str]:
        return [f"{self.model.vendor}:{card}" for card in range(CARDS)]

    def uid_of(self, card: int) -> str:
        return f"SIMULATED-{self.index + 1:03}-{card}"

    def workers(self) -> list[Worker]:
        """One for each card held, in the cards' order. Their PIDs are above any that Linux gives out."""
        if (job := self.job) is None:
            return []
        name = job.command.split()[0]
        pids = range(5_000_000, 5_000_000 + job.cards_held)
        return [Worker(pid, self.job_started_ms, name, job.user, job.command) for pid in pids]

    def inventory(self) -> wire.Inventory:
        model, workers = self.model, self.workers()
        held_mib = round(model.memory_mib * self.job.memory_share) if self.job else None
        devices = (
            Device(
                model.vendor,
                card,
                name=model.name,
                bus_id=f"0000:{0x18 + 0x20 * card:02X}:00.0",
                uid=self.uid_of(card),
                health="ok",
                processes=tuple(CardProcess(one.pid, one.name, held_mib) for one in workers[card : card + 1]),
            )
            for card in range(CARDS)
        )
        sources = (SourceStatus(name, "ok", message("demo.source")) for name in (model.vendor, "host"))
        return wire.Inventory(__version__, INTERVAL_MS, tuple(devices), tuple(workers), tuple(sources))


def build_fleet(count: int, jobs_started_ms: int) -> list[SimulatedNode]:
    return [SimulatedNode(index, *_PATTERN[index % len(_PATTERN)], jobs_started_ms) for index in range(count)]


def demo_fleet(count: int, jobs_started_ms: int) -> list[SimulatedNode]:
    fleet = build_fleet(count, jobs_started_ms)
    for node, (model, job) in zip(fleet[DEFAULT_NODES:], _BROKEN, strict=False):
        fleet[node.index] = replace(node, model=model, job=job)
    return fleet
