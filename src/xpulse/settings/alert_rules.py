"""The rules that xpulse ships. Their words are the catalogue's `alert_rules.NAME`."""

from xpulse.model.metrics import MEMORY_OF_LIMIT, METRICS
from xpulse.settings.alerts import AlertSettings, Rule

# What rules may watch besides the stored metrics, each with what it is said of and its unit.
DERIVED = {
    "lost": ("card", ""),
    "health_level": ("card", ""),
    "throttled_pct": ("card", "%"),
    "memory_used_pct": ("card", "%"),
    "host_memory_used_pct": ("host", "%"),
    "driver_hung": ("host", ""),
    "mount_used_pct": ("mount", "%"),
    "silent_s": ("node", "s"),
    "allocation_pct": ("fleet", "%"),
    "allocated_utilization_pct": ("fleet", "%"),
}
SIGNALS: dict[str, tuple[str, str]] = {**{name: (one.kind, one.unit) for name, one in METRICS.items()}, **DERIVED}

_HEAT = ("temperature_c", "memory_temperature_c")
_POWER = ("power_w",)
DEFAULT_RULES = {
    # No hold time: a card may be gone a few seconds after its first hot reading.
    "temperature": Rule(metric=_HEAT, above=85, critical=90, emergency=95, clear=82, clear_for_s=30),
    "temperature-rising": Rule(metric=_HEAT, above=90, within_s=1200),
    "idle": Rule(metric=("utilization_pct",), below=10, for_s=300, held=True),
    "power-drop": Rule(metric=_POWER, falls=30, percent=True, within_s=10, for_s=120, severity="critical"),
    "power-jump": Rule(enabled=False, metric=_POWER, changes=30, percent=True, within_s=10, severity="critical"),
    "card-lost": Rule(metric=("lost",), above=1, severity="critical", clear_for_s=30),
    "driver-hung": Rule(metric=("driver_hung",), above=1, for_s=10, severity="critical", clear_for_s=60),
    "node-silent": Rule(metric=("silent_s",), above=60, for_s=5, severity="critical"),
    "health": Rule(metric=("health_level",), above=1, critical=2, for_s=5, clear_for_s=60),
    "ecc": Rule(metric=("ecc_uncorrected",), rises=1, within_s=3600, severity="critical"),
    # A mean, since a card at its thermal limit goes in and out of throttling.
    "throttling": Rule(metric=("throttled_pct",), above=50, within_s=120, clear=10, severity="critical"),
    "host-memory": Rule(metric=("host_memory_used_pct",), above=92, critical=97, for_s=15, clear=88, clear_for_s=60),
    "memory-limit": Rule(metric=(MEMORY_OF_LIMIT,), above=92, critical=97, for_s=15, clear=88, clear_for_s=60),
    "disk": Rule(metric=("disk_used_pct",), above=90, critical=98, for_s=15, clear=88, clear_for_s=60),
    "fleet-underused": Rule(metric=("allocated_utilization_pct",), below=30, within_s=1800, clear=35),
    "allocation-high": Rule(metric=("allocation_pct",), above=90, within_s=3600, clear=85),
    "allocation-low": Rule(metric=("allocation_pct",), below=50, within_s=3600, clear=55),
    # These watch no metric: a log or another feature raises them.
    "nan-loss": Rule(severity="critical"),
    "divergence": Rule(severity="critical"),
    "crash": Rule(severity="critical"),
    "training": Rule(severity="warning"),
    "stall": Rule(for_s=300, severity="critical"),
    "server-silent": Rule(for_s=60, severity="critical"),
    "fault": Rule(),
    "link": Rule(),
    "mount-hung": Rule(),
    "mount-slow": Rule(),
    "first-token": Rule(above=5, for_s=180, severity="critical"),
    "request-errors": Rule(above=5, for_s=120, severity="critical"),
    "queue-growing": Rule(above=20, for_s=180, severity="warning"),
    "kv-cache": Rule(above=95, for_s=180, severity="warning"),
}

_ALWAYS = {"enabled", "severity", "nodes", "models", "jobs", "title", "advice"}
_OWN_FIELDS = {
    "temperature-rising": {"above", "within_s"},
    "power-drop": {"falls", "within_s", "for_s"},
    "stall": {"for_s"},
    "server-silent": {"for_s"},
    **{name: {"above", "for_s"} for name in ("first-token", "request-errors", "queue-growing", "kv-cache")},
}


def fields_of(name: str) -> set[str] | None:
    """What may be set on a rule that has logic of its own. None for a plain one, which takes every field."""
    is_plain = name not in DEFAULT_RULES or (DEFAULT_RULES[name].metric and name not in _OWN_FIELDS)
    return None if is_plain else _ALWAYS | _OWN_FIELDS.get(name, set())


def rules_of(settings: AlertSettings) -> dict[str, Rule]:
    rules = {**DEFAULT_RULES, **settings.rules}
    return rules if settings.enabled else {}
