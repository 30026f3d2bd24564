"""What each metric is called in Prometheus, which wants base units."""

from collections.abc import Mapping
from dataclasses import dataclass

from xpulse.model.metrics import Kind, Metric

# Our suffix, Prometheus's, and the factor between them. A longer suffix comes before one that it ends with.
_UNITS = (
    ("_mib_s", "_bytes_per_second", 2.0**20),
    ("_per_s", "_per_second", 1.0),
    ("_mib", "_bytes", 2.0**20),
    ("_pct", "_ratio", 0.01),
    ("_mhz", "_hertz", 1e6),
    ("_ms", "_seconds", 0.001),
    ("_s", "_seconds", 1.0),
    ("_c", "_celsius", 1.0),
    ("_w", "_watts", 1.0),
    ("_v", "_volts", 1.0),
)


@dataclass(frozen=True)
class Family:
    name: str
    type: str
    factor: float


def family_of(metric: Metric) -> Family:
    ours, theirs, factor = next((unit for unit in _UNITS if metric.name.endswith(unit[0])), ("", "", 1.0))
    stem = metric.name.removesuffix(ours).removeprefix(f"{metric.kind}_")
    name = f"xpulse_{metric.kind}_{stem}{theirs}"
    return Family(f"{name}_total", "counter", factor) if metric.is_counter else Family(name, "gauge", factor)


def labels_of(kind: Kind, entity: str) -> dict[str, str]:
    """Besides `node`."""
    if kind == "card":
        vendor, _, device = entity.partition(":")
        return {"vendor": vendor, "device": device}
    return {kind: entity} if entity else {}


def entity_of(kind: Kind, labels: Mapping[str, str]) -> str:
    if kind == "card" and (labels.get("vendor") or labels.get("device")):
        return f"{labels.get('vendor', '')}:{labels.get('device', '')}"
    return labels.get(kind, "")
