"""Every metric, declared once. Its label is the catalogue's `metrics.NAME`."""

import difflib
from dataclasses import dataclass
from typing import Literal

Kind = Literal["card", "host", "worker", "mount", "port", "engine"]

# How many entities of a kind one node may report, so that no node can grow the store without bound.
ENTITY_CAPS: dict[Kind, int] = {"card": 128, "host": 1, "worker": 256, "mount": 64, "port": 128, "engine": 64}


@dataclass(frozen=True)
class Metric:
    """`decimals` is what the agent rounds to: digits past it are noise that costs tenfold on disk."""

    name: str
    kind: Kind
    unit: str
    decimals: int = 0
    is_bit_mask: bool = False
    is_counter: bool = False  # only grows, until the driver restarts


# The bits of `throttle_reasons`. Each vendor's own bits are mapped to these; idling is not throttling.
THROTTLE_BITS = {"power_cap": 1, "thermal": 2, "power_brake": 4, "hardware": 8, "other": 16}
# Running into the power cap is how a busy card is meant to work.
HARMFUL_THROTTLING = THROTTLE_BITS["thermal"] | THROTTLE_BITS["power_brake"] | THROTTLE_BITS["hardware"]
# Of the control groups over a worker. Where several workers share those, only the first has them.
LIMIT_METRICS = MEMORY_OF_LIMIT, CPU_THROTTLED = "worker_memory_limit_pct", "worker_cpu_throttled_pct"

METRICS = {
    metric.name: metric
    for metric in (
        Metric("temperature_c", "card", "°C", 1),
        Metric("memory_temperature_c", "card", "°C", 1),
        Metric("board_temperature_c", "card", "°C", 1),
        Metric("power_w", "card", "W", 1),
        Metric("power_limit_w", "card", "W", 1),
        Metric("utilization_pct", "card", "%", 1),
        Metric("sm_activity_pct", "card", "%", 1),
        Metric("tensor_activity_pct", "card", "%", 1),
        Metric("vector_activity_pct", "card", "%", 1),
        Metric("memory_bandwidth_pct", "card", "%", 1),
        Metric("clock_mhz", "card", "MHz"),
        Metric("clock_max_mhz", "card", "MHz"),
        Metric("memory_clock_mhz", "card", "MHz"),
        Metric("voltage_v", "card", "V", 2),
        Metric("memory_used_mib", "card", "MiB"),
        Metric("memory_total_mib", "card", "MiB"),
        Metric("ecc_corrected", "card", "", is_counter=True),
        Metric("ecc_uncorrected", "card", "", is_counter=True),
        Metric("remapped_rows", "card", "", is_counter=True),
        Metric("throttle_reasons", "card", "", is_bit_mask=True),
        Metric("cpu_pct", "host", "%", 1),
        Metric("iowait_pct", "host", "%", 1),
        Metric("load1", "host", "", 2),
        Metric("host_memory_used_mib", "host", "MiB"),
        Metric("host_memory_total_mib", "host", "MiB"),
        Metric("swap_used_mib", "host", "MiB"),
        Metric("disk_used_pct", "host", "%", 1),
        Metric("disk_read_mib_s", "host", "MiB/s", 2),
        Metric("disk_write_mib_s", "host", "MiB/s", 2),
        Metric("network_receive_mib_s", "host", "MiB/s", 2),
        Metric("network_send_mib_s", "host", "MiB/s", 2),
        Metric("nfs_latency_ms", "host", "ms", 1),
        Metric("rdma_link_downed", "host", "", is_counter=True),
        Metric("rdma_symbol_errors", "host", "", is_counter=True),
        Metric("driver_reply_ms", "host", "ms"),
        Metric("agent_cpu_pct", "host", "%", 2),
        Metric("agent_memory_mib", "host", "MiB"),
        Metric("mount_used_mib", "mount", "MiB"),
        Metric("mount_total_mib", "mount", "MiB"),
        Metric("worker_cpu_pct", "worker", "%", 1),
        Metric("worker_memory_mib", "worker", "MiB"),
        Metric("worker_read_mib_s", "worker", "MiB/s", 2),
        Metric("worker_write_mib_s", "worker", "MiB/s", 2),
        Metric(MEMORY_OF_LIMIT, "worker", "%", 1),
        Metric(CPU_THROTTLED, "worker", "%"),
        Metric("mount_read_mib_s", "mount", "MiB/s", 1),
        Metric("mount_write_mib_s", "mount", "MiB/s", 1),
        Metric("mount_read_ms", "mount", "ms", 1),
        Metric("mount_write_ms", "mount", "ms", 1),
        Metric("mount_metadata_ms", "mount", "ms", 1),
        Metric("mount_retries_per_min", "mount", "/min", 1),
        Metric("link_speed_gbps", "port", "Gb/s"),
        Metric("link_send_mib_s", "port", "MiB/s"),
        Metric("link_receive_mib_s", "port", "MiB/s"),
        Metric("link_errors_per_min", "port", "/min", 1),
        Metric("link_retries_per_min", "port", "/min", 1),
        Metric("link_congestion_per_s", "port", "/s"),
        Metric("requests_running", "engine", ""),
        Metric("requests_waiting", "engine", ""),
        Metric("kv_cache_pct", "engine", "%", 1),
        Metric("prefix_cache_hit_pct", "engine", "%", 1),
        Metric("preemptions_per_s", "engine", "/s", 2),
        Metric("requests_per_s", "engine", "/s", 2),
        Metric("aborts_per_s", "engine", "/s", 2),
        Metric("request_errors_per_s", "engine", "/s", 2),
        Metric("prompt_tokens_per_s", "engine", "/s"),
        Metric("generated_tokens_per_s", "engine", "/s"),
        Metric("first_token_p50_ms", "engine", "ms"),
        Metric("first_token_p95_ms", "engine", "ms"),
        Metric("per_token_p50_ms", "engine", "ms", 1),
        Metric("per_token_p95_ms", "engine", "ms", 1),
        Metric("e2e_p50_ms", "engine", "ms"),
        Metric("e2e_p95_ms", "engine", "ms"),
    )
}
# What a verdict reads, and a bundle or a recording keeps.
SERVING_METRICS = ("first_token_p95_ms", "requests_waiting", "kv_cache_pct")  # shown beside a serving job's verdict
EVIDENCE_METRICS = [*(name for name, one in METRICS.items() if one.kind not in ("worker", "engine")), *LIMIT_METRICS]


def nearest_metrics(name: str) -> list[str]:
    """What a mistyped or shortened name may have meant."""
    wanted = name[:100].lower()
    return [one for one in METRICS if wanted in one][:4] or difflib.get_close_matches(wanted, METRICS, cutoff=0)
