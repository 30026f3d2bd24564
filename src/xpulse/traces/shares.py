"""Shares as a reader sees them. A small one must not read as none."""

from xpulse.model.catalogue import UNKNOWN

_LEAST_SHOWN = 0.001


def percent(part: float | None, whole: float | None) -> str:
    if part is None or not whole:
        return UNKNOWN
    return f"<{_LEAST_SHOWN:.1%}" if 0 < part / whole < _LEAST_SHOWN else f"{part / whole:.1%}"


def visible_share(part: int, whole: int) -> float:
    """For a finding's parameter, which must stay a number: a tiny share is rounded up.

    It keeps enough digits that its sentence rounds it as the summary does.
    """
    return max(_LEAST_SHOWN, round(part / whole, 6)) if part else 0.0
