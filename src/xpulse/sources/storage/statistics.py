"""The kernel's counters of NFS, Lustre and disks, in one shape. Reading them never touches a mount."""

import re
from collections.abc import Iterator
from typing import Literal

from xpulse.sources.counters import list_folder, read_file

Field = Literal["calls", "microseconds", "milliseconds", "bytes", "sends"]
Counters = dict[tuple[str, str, Field], int]  # by the part that counted, the operation and the field

_NFS_MOUNT = re.compile(r"^device \S+ mounted on (\S+) with fstype nfs4? .*((?:\n(?!device ).*)*)", re.M)
_NFS_OPERATION = re.compile(r"^[ \t]*([A-Z][A-Z_0-9]*): ((?:\d{1,20} ){7}\d{1,20})", re.M)
_LUSTRE_LINE = re.compile(r"^(\w+) +(\d{1,20}) samples \[(\w+)\](?: \d+ \d+ (\d{1,20}))?", re.M)
_LUSTRE_FOLDERS = ("proc/fs/lustre", "sys/kernel/debug/lustre")
_LUSTRE_NAMES = {"ost_read": "read", "ost_write": "write"}
_NOT_WORK = ("null", "sequence", "renew", "obd_ping", "req_waittime", "ost_connect", "mds_connect")
_MOST_LUSTRE_TARGETS = 512
_SECTOR_BYTES = 512


def unescape(path: str) -> str:
    """The kernel writes a space in a path as \\040."""
    return re.sub(r"\\([0-3][0-7]{2})", lambda found: chr(int(found[1], 8)), path)


def nfs_counters(mountstats: str) -> dict[str, Counters]:
    """By mount point. The time is the round trip, as nfsiostat has it: writes wait long in the queue by design."""
    mounts: dict[str, Counters] = {}
    for path, block in _NFS_MOUNT.findall(mountstats):
        counters = mounts[unescape(path)] = {}
        for name, numbers in _NFS_OPERATION.findall(block):
            calls, sends, _, sent, received, _, round_trip_ms, _ = map(int, numbers.split())
            if (name := name.lower().replace("read_plus", "read")) not in _NOT_WORK:
                fields: dict[Field, int] = {"calls": calls, "sends": sends, "milliseconds": round_trip_ms}
                if name in ("read", "write"):
                    fields["bytes"] = received if name == "read" else sent
                for field, value in fields.items():
                    counters["", name, field] = counters.get(("", name, field), 0) + value
    return mounts


def lustre_counters(root: str, source: str) -> Counters:
    """Of the file system that `source` names, as in "10.0.0.1@o2ib:/scratch/project"."""
    name = source.rpartition(":/")[2].partition("/")[0]
    counters: Counters = {}
    for layer, part, text in _lustre_files(root, name):
        if layer == "llite":
            counters |= {(part, "read", "bytes"): 0, (part, "write", "bytes"): 0}  # no line until the first call
        elif layer == "osc":
            counters |= {(part, each, field): 0 for each in ("read", "write") for field in ("calls", "microseconds")}
        for operation, calls, unit, total in _LUSTRE_LINE.findall(text):
            if layer == "llite" and operation in ("read_bytes", "write_bytes") and total:
                counters[part, operation.removesuffix("_bytes"), "bytes"] = int(total)
            elif layer != "llite" and unit in ("usec", "usecs") and total and operation not in _NOT_WORK:
                operation = _LUSTRE_NAMES.get(operation, operation)
                counters[part, operation, "calls"], counters[part, operation, "microseconds"] = int(calls), int(total)
    return counters


def _lustre_files(root: str, name: str) -> Iterator[tuple[str, str, str]]:
    for folder in _LUSTRE_FOLDERS:
        for layer in ("llite", "osc", "mdc"):
            base = f"{root}/{folder}/{layer}"
            own = re.compile(rf"{re.escape(name)}-(?:(?:OST|MDT)\w+-\w+-)?[0-9a-f]+")
            for part in list(filter(own.fullmatch, list_folder(base)))[:_MOST_LUSTRE_TARGETS]:
                if text := read_file(f"{base}/{part}/stats"):
                    yield layer, part, text


def disk_counters(diskstats: str) -> dict[str, Counters]:
    """By "major:minor", and by "/dev/name" for file systems such as btrfs that have a number of their own."""
    disks: dict[str, Counters] = {}
    for words in map(str.split, diskstats.splitlines()):
        if len(words) >= 11 and all(word.isdecimal() and len(word) <= 20 for word in words[3:11]):
            counters = disks[f"{words[0]}:{words[1]}"] = disks[f"/dev/{words[2]}"] = {}
            for name, (calls, _, sectors, milliseconds) in (("read", words[3:7]), ("write", words[7:11])):
                counters["", name, "calls"], counters["", name, "milliseconds"] = int(calls), int(milliseconds)
                counters["", name, "bytes"] = int(sectors) * _SECTOR_BYTES
    return disks
