"""Shares as a reader sees them."""

from xpulse.model.catalogue import UNKNOWN, show_share


def percent(part: float | None, whole: float | None) -> str:
    return show_share(part / whole, ".1%") if part is not None and whole else UNKNOWN
