"""Numbers the cards of a recording that does not."""

from itertools import pairwise
from statistics import mode

from xpulse.model.metrics import ENTITY_CAPS

_MOST_UNNUMBERED_CARDS = 16


class Numbering:
    """By their identity, or else by their turn: nvidia-smi prints each card, then pauses."""

    def __init__(self, times: list[int]) -> None:
        gaps = [later - earlier for earlier, later in pairwise(times)]
        # With at most 16 cards, the longest twentieth of the gaps are all pauses.
        self._pause_ms = sorted(gaps)[-1 - len(gaps) // 20] / 3 if gaps else 0
        pauses = [at for at, gap in enumerate(gaps, 1) if gap > self._pause_ms]
        rounds = [end - start for start, end in pairwise([0, *pauses, len(times)])]
        usual = mode(rounds)
        is_regular = pauses and usual <= _MOST_UNNUMBERED_CARDS and usual * rounds.count(usual) > 0.6 * len(times)
        self.cards = usual if is_regular else 1
        self._next = 0
        self._last_ms = 0
        self._has_stalled = False
        self._known: dict[str | None, dict[str, int]] = {}

    def restart(self) -> None:
        self._next = 0

    def by_turn(self, time_ms: int) -> str:
        card = self._next
        if time_ms - self._last_ms > self._pause_ms:
            # nvidia-smi often stalls after its first card. Twice running, it is the count that is off.
            self._has_stalled = card == 1 and self.cards > 2 and not self._has_stalled
            card = int(self._has_stalled)
        self._next, self._last_ms = (card + 1) % self.cards, time_ms
        return str(card)

    def by_identity(self, node: str | None, identity: str) -> str | None:
        known = self._known.setdefault(node, {})
        if identity not in known and len(known) >= ENTITY_CAPS["card"]:
            return None
        return str(known.setdefault(identity, len(known)))
