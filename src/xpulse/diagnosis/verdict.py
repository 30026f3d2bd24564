"""What a cause's file reports, and the one answer that the engine makes of it all."""

from dataclasses import asdict, dataclass, field
from enum import IntEnum
from typing import Any, Literal

from xpulse.model import findings
from xpulse.model.catalogue import Language, Message, message
from xpulse.model.findings import Finding, Place

HIGH, MEDIUM = 0.8, 0.55


class Depth(IntEnum):
    """A deeper suspect explains a shallower one. Among equals the more confident wins."""

    ECHO = 0  # what a victim prints
    SYMPTOM = 1  # says where, but not why
    CAUSE = 2
    ROOT = 3  # what brought a cause about
    ORIGIN = 4


@dataclass(frozen=True)
class Clue:
    """One link of the chain. With a `metric` it points to that chart of its place; else to the place's line."""

    words: Message
    time_ms: int | None = None
    place: Place = field(default_factory=Place)
    metric: str | None = None

    def to_json(self, language: Language) -> dict[str, Any]:
        text = self.words.render(language)
        return {"time": self.time_ms, "text": text, "place": asdict(self.place), "metric": self.metric}


@dataclass(frozen=True)
class Harm:
    """What the job suffered, as the sentence that opens the verdict and as the end of the chain."""

    words: Message
    time_ms: int | None = None
    clues: tuple[Clue, ...] = ()


@dataclass(frozen=True)
class Suspect:
    """The finding's evidence is the verdict's sentence, its advice the next action, and its place what is to blame.

    `confidence` (0 to 1) ranks how much independent evidence agrees; it is not a measured probability.
    """

    cause: str
    finding: Finding
    confidence: float
    verdict: Literal["sick", "failed"] = "sick"
    depth: Depth = Depth.CAUSE
    harm: Harm | None = None
    clues: tuple[Clue, ...] = ()  # from cause to effect
    ranks: tuple[int, ...] = ()
    topic: str | None = None  # which is then not ruled out


@dataclass(frozen=True)
class Looked:
    """The topic `why.topic.NAME` was examined, or could not be. It is ruled out unless its file has more to say."""

    topic: str
    could_see: bool = True
    is_implicated: bool = False  # by a suspect of another topic


@dataclass(frozen=True)
class Working:
    """Proof that the job gets on with its work. Without any, finding no fault is `unclear`, not `healthy`."""

    words: Message


@dataclass(frozen=True)
class Doubt:
    """What may be trouble or may be well. Unless a cause is found, it makes the verdict `unclear`."""

    finding: Finding


Observation = Suspect | Looked | Working | Doubt | Finding  # a bare finding is a risk that did no harm


@dataclass(frozen=True)
class Verdict:
    verdict: findings.Verdict
    headline: Message
    next_action: Message
    lead: Suspect | None = None
    confidence: float | None = None
    time_ms: int | None = None
    chain: tuple[Clue, ...] = ()
    others: tuple[Finding, ...] = ()
    ruled_out: tuple[Message, ...] = ()
    unseen: tuple[Message, ...] = ()
    is_simulated: bool = False
    concern: Finding | None = None  # the risk or alert that leads a verdict with no cause

    @property
    def cause(self) -> str | None:
        return self.lead.cause if self.lead else None

    @property
    def place(self) -> Place:
        return self.lead.finding.place if self.lead else Place()

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.lead.ranks if self.lead else ()

    @property
    def is_bad_news(self) -> bool:
        return self.verdict in ("sick", "failed")

    @property
    def title(self) -> Message:
        return self.lead.finding.part("title") if self.lead else message(f"why.verdict.{self.verdict}")

    @property
    def certainty(self) -> Message | None:
        return None if self.confidence is None else certainty_of(self.confidence)

    def to_json(self, language: Language) -> dict[str, Any]:
        found = [*([self.lead.finding] if self.lead else []), *self.others]
        return {
            "verdict": self.verdict,
            "cause": self.cause,
            "node": self.place.node,
            "device": self.place.device,
            "ranks": list(self.ranks) or None,
            "function": self.place.function,
            "confidence": self.confidence,
            "time": self.time_ms,
            "headline": self.headline.render(language),
            "next": self.next_action.render(language),
            "chain": [clue.to_json(language) for clue in self.chain],
            "ruled_out": [topic.render(language) for topic in self.ruled_out],
            "unseen": [gap.render(language) for gap in self.unseen],
            "findings": [finding.to_json(language) for finding in found],
            "simulated": self.is_simulated,
        }


def certainty_of(confidence: float) -> Message:
    return message(f"why.confidence.{'high' if confidence >= HIGH else 'medium' if confidence >= MEDIUM else 'low'}")
