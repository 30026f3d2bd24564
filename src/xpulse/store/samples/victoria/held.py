"""What queries read from VictoriaMetrics."""

from collections.abc import Collection
from dataclasses import dataclass

from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store.samples.blocks import Block
from xpulse.store.samples.series import WINDOW_MS
from xpulse.store.samples.victoria.client import Victoria
from xpulse.store.samples.victoria.forwarding import SUBJECT
from xpulse.store.samples.victoria.series import fetch


@dataclass
class HeldSamples:
    """A reader's Elsewhere, for one query. Once the engine has failed it is not waited for again."""

    engine: Victoria
    problems: Problems
    horizon_ms: int
    untallied_ms: int  # from when another server may not have sealed its head
    has_failed: bool = False

    def samples(
        self, nodes: Collection[str], metrics: Collection[str], start_ms: int, end_ms: int
    ) -> dict[str, list[Block]]:
        try:
            return {} if self.has_failed else fetch(self.engine, nodes, metrics, max(start_ms, self.horizon_ms), end_ms)
        except XpulseError as error:
            self.has_failed = True
            self.problems.report(SUBJECT, error.message)
            return {}

    def untallied(
        self, nodes: Collection[str], metrics: Collection[str], start_ms: int, end_ms: int
    ) -> dict[str, list[Block]]:
        return self.samples(nodes, metrics, max(start_ms, self.untallied_ms // WINDOW_MS * WINDOW_MS), end_ms)
