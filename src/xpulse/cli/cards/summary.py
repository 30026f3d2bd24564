"""The words around the tables: the answer first, then whatever is wrong and what to do about it."""

from rich.text import Text

from xpulse.cli.cards import cells
from xpulse.cli.language import current, say
from xpulse.model.catalogue import has, message
from xpulse.model.fault_codes import xid_fault
from xpulse.model.readings import Device, NodeReading, SourceStatus, name_of_source
from xpulse.sources.vendors import VENDOR_NAMES

_XID = "Xid "
_HOST_RATES = ("disk_read_mib_s", "disk_write_mib_s", "network_receive_mib_s", "network_send_mib_s")


def headline(reading: NodeReading) -> Text:
    devices = reading.devices
    is_failing = any(status.is_failing and status.source in VENDOR_NAMES for status in reading.sources)
    if not devices:
        return Text(say("cards.unreadable"), "bold red") if is_failing else Text(say("cards.none"), "bold")
    untold = [say("cards.trouble.unknown")]
    if not is_failing and all(device.metrics and _troubles(device) == untold for device in devices):
        return Text(say("cards.health_untold", total=len(devices)), "bold")
    if troubled := [cells.label(device, reading) for device in devices if _troubles(device)]:
        is_grave = any(device.health in ("alarm", "critical", "lost") for device in devices)
        words = say("cards.troubled", count=len(troubled), total=len(devices), cards=troubled)
        return Text(words, "bold red" if is_grave else "bold yellow")
    if is_failing:
        return Text(say("cards.partly_read", total=len(devices)), "bold yellow")
    return Text(
        say("cards.one_healthy" if len(devices) == 1 else "cards.all_healthy", total=len(devices)), "bold green"
    )


def notes(reading: NodeReading) -> list[Text]:
    """Cards with the same trouble share a line."""
    labels: dict[tuple[str, str], list[str]] = {}
    for device in reading.devices:
        style = "red" if device.health in ("alarm", "critical", "lost") else "yellow"
        for trouble in dict.fromkeys([*_troubles(device), *_last_xid(device)]):
            labels.setdefault((trouble, style), []).append(cells.label(device, reading))
    lines = [
        cells.plain(say("cards.note", cards=cards, trouble=what), style) for (what, style), cards in labels.items()
    ]
    if any(device.unified_memory for device in reading.devices):
        lines.append(Text(say("cards.unified_memory"), "dim"))
    for status in reading.sources:
        if status.is_failing:
            lines.append(_explained(status, "red", with_remedy=True))
        elif status.state == "absent" and not reading.devices:
            lines.append(_explained(status, "dim", with_remedy=False))
    absent = {status.source for status in reading.sources if status.state == "absent"}
    if not reading.devices and absent.issuperset(VENDOR_NAMES):
        lines.append(Text(say("cards.try_demo")))
    return lines


def host_figures(reading: NodeReading) -> list[Text]:
    metrics = cells.host_metrics(reading)
    values = {name: cells.quantity(metrics, name) for name in ("cpu_pct", "iowait_pct", "load1")}
    values["host_memory_used_mib"] = cells.share(metrics, "host_memory_used_mib", "host_memory_total_mib")
    values |= {name: cells.quantity(metrics, name) for name in ("disk_used_pct", *_HOST_RATES)}
    return [
        Text.assemble((say(f"metrics.{name}"), "dim"), " ", text) for name, text in values.items() if name in metrics
    ]


def flowed(parts: list[Text], width: int) -> Text:
    """Side by side, breaking the line only between parts."""
    lines: list[Text] = []
    for part in parts:
        if lines and lines[-1].cell_len + 3 + part.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "   ", part)
        else:
            lines.append(part)
    return Text("\n").join(lines)


def _troubles(device: Device) -> list[str]:
    troubles = []
    for fault in (one for one in device.fault_codes if not one.code.startswith(_XID)):
        meaning = say(key) if has(key := f"cards.fault.{fault.code}") else fault.description
        troubles.append(say("cards.trouble.fault", code=fault.code, meaning=meaning))
    if device.health != "ok":
        troubles += _last_xid(device)
    if device.health != "ok" and not troubles:
        troubles.append(say(f"cards.trouble.{device.health}"))
    if device.metrics.get("temperature_c", 0) >= cells.HOT_C:
        troubles.append(say("cards.trouble.hot", limit=cells.HOT_C))
    # A busy card meets its power cap all the time, and is healthy.
    if reasons := [reason for reason in cells.throttle_reasons(device) if reason not in ("power_cap", "other")]:
        troubles.append(say("cards.trouble.throttled", reasons=[message(f"cards.throttle.{name}") for name in reasons]))
    return troubles


def _last_xid(device: Device) -> list[str]:
    """An exporter's. It is told even of a healthy card, whose job may be at fault."""
    faults = [xid_fault(int(one.code.removeprefix(_XID))) for one in device.fault_codes if one.code.startswith(_XID)]
    return [say("cards.trouble.last_xid", fault=fault.title, advice=fault.advice) for fault in faults]


def _explained(status: SourceStatus, style: str, *, with_remedy: bool) -> Text:
    text = cells.plain(say("cards.source", name=name_of_source(status.source), detail=status.detail))
    text.stylize(style)
    if with_remedy and status.remedy:
        text.append("\n→ ").append(cells.plain(status.remedy.render(current())))
    return text
