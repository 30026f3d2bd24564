"""Vendors' codes, as topics of model/faults.py. A code that is missing here still shows, as unknown."""

import re

from xpulse.model.faults import Fault


def _by_code(**codes: tuple[int, ...]) -> dict[int, str]:
    return {code: topic for topic, own in codes.items() for code in own}


XID = _by_code(
    kernel_stuck=(8,),
    illegal_instruction=(13, 69),
    bad_address=(31,),
    bad_command=(11, 25, 32),
    firmware=(38, 61, 62, 119, 120),
    channel_stopped=(43,),
    clean_up=(45,),
    card_stopped=(46, 158),
    memory_uncorrectable=(48, 140, 171, 172),
    power_cable=(54,),
    row_remapped=(63,),
    remap_failed=(64,),
    video_engine=(68,),
    card_link=(74, 136, *range(144, 151)),
    off_bus=(79,),
    memory_corrected=(92,),
    memory_contained=(94,),
    memory_uncontained=(95,),
    switch_timeout=(109,),
    cpu_link=(121,),
    link_privilege=(137,),
    start_failed=(143,),
    needs_reset=(154,),
    unit_retired=(156,),
)
ASCEND = _by_code(
    memory_uncorrectable=(0x80E01801, 0x80E18404, 0x80E18005, 0x80DE1801),
    memory_scrubbed=(0x80E01809, 0x80E18400),
    row_remapped=(0x80E18401,),
    rows_exhausted=(0x80E18402,),
    too_hot=(0x80E00209, 0x80E20207, 0x80DE0207),
    fatally_hot=(0x80E0020B,),
    power_regulator=(0x80E3A201, 0x80E3A203),
    overcurrent=(0x80E21007,),
    core_check=(0x80C98000, 0x80CB8009),
    core_memory=(0x80C98008,),
    bad_address=(0x80C98009,),
    wrong_results=(0x80818C00,),
    port_down=(0x81078603,),
    lanes_failed=(0x81078605,),
    pcie_fatal=(0x80B98000,),
    heartbeat_lost=(0x40F84E00, 0x80FA4E00, 0x8C03A000, 0x8C084E00, 0x8C204E00),
)


def xid_topic(code: int, words: str = "") -> str:
    """`words` is the rest of the kernel's line. Its hexadecimal values differ between drivers, and are not used."""
    words = words.lower()
    if XID.get(code) == "card_link" and re.search(r"non-?fatal", words):
        return "card_link_recovered"
    if code == 154 and "reboot" in words.rpartition(" to ")[2]:
        return "needs_reboot"
    return XID.get(code, "unknown")


def ascend_fault(code: int, device: str | None = None, bus_id: str | None = None) -> Fault:
    return Fault("ascend", ASCEND.get(code, "unknown"), code, bus_id, device)


def xid_fault(code: int, bus_id: str | None = None) -> Fault:
    return Fault("xid", xid_topic(code), code, bus_id)
