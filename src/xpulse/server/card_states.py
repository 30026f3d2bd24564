"""The one word that views of many cards say of each."""

import numpy as np
from numpy.typing import NDArray

from xpulse.model.metrics import HARMFUL_THROTTLING
from xpulse.server.card_table import Cards
from xpulse.server.features.node.headline import HOT_C

IDLE_PCT = 5
STATES = ("healthy", "idle", "faulty", "silent")
HEALTHY, IDLE, FAULTY, SILENT = range(len(STATES))
States = NDArray[np.int8]
_BY_HEALTH = {"ok": HEALTHY, "unknown": SILENT}


def states_of(cards: Cards) -> States:
    """Each card is in exactly one. Faulty is also too hot or throttled; silent is also of unknown health."""
    states = np.array([_BY_HEALTH.get(device.health, FAULTY) for device in cards.devices], np.int8)
    states[(states == HEALTHY) & (cards.column("utilization_pct") < IDLE_PCT)] = IDLE
    is_hot = np.fmax(cards.column("temperature_c"), cards.column("memory_temperature_c")) >= HOT_C
    is_slowed = np.nan_to_num(cards.column("throttle_reasons")).astype(np.int64) & HARMFUL_THROTTLING > 0
    states[is_hot | is_slowed] = FAULTY
    states[cards.by_card(cards.silent).astype(bool)] = SILENT
    return states
