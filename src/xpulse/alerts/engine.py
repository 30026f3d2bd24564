"""Runs every rule over batches of readings. A server and a replay feed it alike."""

from collections.abc import Callable, Mapping

import numpy as np

from xpulse.alerts.alert import Subject
from xpulse.alerts.board import Batch, Board, Numbers, Rows
from xpulse.alerts.book import Book
from xpulse.alerts.detectors.climb import Climb
from xpulse.alerts.detectors.detector import Detector
from xpulse.alerts.detectors.limits import Limits
from xpulse.alerts.detectors.power import EndingOf, PowerDrop
from xpulse.model.metrics import HARMFUL_THROTTLING, METRICS
from xpulse.settings.alert_rules import DEFAULT_RULES, SIGNALS

HEALTH_LEVELS = {"ok": 0.0, "warning": 1.0, "alarm": 2.0, "critical": 3.0}
_SHARES = {
    "memory_used_pct": ("memory_used_mib", "memory_total_mib"),
    "host_memory_used_pct": ("host_memory_used_mib", "host_memory_total_mib"),
    "mount_used_pct": ("mount_used_mib", "mount_total_mib"),
}
_INPUTS = {**_SHARES, "throttled_pct": ("throttle_reasons", "utilization_pct")}
_HOTTEST_REAL_C = 150  # past this a sensor has failed: the card would have shut down long before
IDLE_PCT = 10


class Engine:
    """For one thread. `boards` and `metrics` have only the kinds that some rule watches."""

    def __init__(self, book: Book, ending_of: EndingOf = lambda subject, time_ms: None) -> None:
        self.boards: dict[str, Board] = {}
        self.metrics: dict[str, list[str]] = {}  # the stored metrics that a batch should carry
        self._detectors: dict[str, dict[str, Detector]] = {}
        self._watched: set[str] = set()
        for name, rule in book.rules.items():
            if not (rule.enabled and rule.metric):
                continue
            kind = SIGNALS[rule.metric[0]][0]
            board = self.boards.setdefault(kind, Board())
            detector = (
                PowerDrop(name, board, book, ending_of)
                if name == "power-drop"
                else (Climb if name == "temperature-rising" else Limits)(name, board, book)
            )
            self._detectors.setdefault(kind, {})[name] = detector
            self._watched.update(rule.metric)
        needed = {"power_w", "utilization_pct", *(one for name in self._watched for one in _INPUTS.get(name, [name]))}
        for kind in self.boards:
            self.metrics[kind] = [name for name, one in METRICS.items() if one.kind == kind and name in needed]
        self._book = book

    def take(self, kind: str, rows: Rows, times: Numbers, signals: Mapping[str, Numbers]) -> None:
        batch = Batch(rows, times, self._with_derived(signals))
        self.boards[kind].note(batch)
        for detector in self._detectors[kind].values():
            detector.take(batch)

    def resume(self, is_taken_up: Callable[[str], bool]) -> None:
        """Takes up the open alerts of some nodes, by key, and ends those whose rule is gone."""
        book, detectors = self._book, {name: one for some in self._detectors.values() for name, one in some.items()}
        for alert in (one for one in book.open_alerts() if any(is_taken_up(spot.node) for spot in one.spots)):
            rule = book.rules.get(alert.rule)
            if detector := detectors.get(alert.rule):
                for spot in (spot for spot in alert.spots if is_taken_up(spot.node)):
                    detector.resume(detector.board.place(Subject(spot, job=alert.job, is_held=True)), alert)
            elif not rule.enabled if rule else alert.finding.area == "alert_rules" or alert.rule in DEFAULT_RULES:
                book.end(alert, book.clock())

    def _with_derived(self, given: Mapping[str, Numbers]) -> dict[str, Numbers]:
        signals = dict(given)
        for name in ("temperature_c", "memory_temperature_c"):
            if name in signals:
                signals[name] = np.where(signals[name] > _HOTTEST_REAL_C, np.nan, signals[name])
        for name, (used, total) in _SHARES.items():
            if name in self._watched and used in signals and total in signals:
                signals[name] = 100 * signals[used] / np.where(signals[total] > 0, signals[total], np.nan)
        if (reasons := signals.get("throttle_reasons")) is not None:
            is_known = np.abs(reasons) < 2**32
            is_slowed = np.where(is_known, reasons, 0).astype(np.int64) & HARMFUL_THROTTLING > 0
            if "utilization_pct" in signals:  # an idle card loses nothing by it
                is_slowed &= ~(signals["utilization_pct"] < IDLE_PCT)
            signals["throttled_pct"] = np.where(is_known, 100.0 * is_slowed, np.nan)
        return signals
