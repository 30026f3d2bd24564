"""PyTorch's flight recorder: one rank's recent collectives, dumped as JSON or as a pickle."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from xpulse.formats import plain_pickle
from xpulse.formats.text import decode_blocks, read_blocks, tidy, unfenced
from xpulse.model.collectives import DEFAULT_GROUP, MAX_RANKS, Call, Membership, RankRecord
from xpulse.model.errors import XpulseError

MAX_DUMP_BYTES = 64 << 20  # 2,000 entries with their stacks take a few MiB
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_SIGNS = ("pg_config", "pg_status", "collective_seq_id", "profiling_name", "nccl_comm_state")
_PEER = re.compile(r"(?:send|recv) \d{1,9}(?:->|<-)(\d{1,9})")
_RANK_IN_NAME = (re.compile(r"rank[-_ ]?(\d{1,6})(?!\d)", re.I), re.compile(r"(?<!\d)(\d{1,6})\D*$"))
_MOST_FRAMES = 64
_Number = Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)]
_Name = Annotated[str, msgspec.Meta(max_length=1000)]


class _Entry(msgspec.Struct):
    process_group: Annotated[list[_Name], msgspec.Meta(max_length=2)] = []
    pg_id: _Number = 0
    collective_seq_id: _Number | None = None
    seq_id: _Number = 0  # its name before PyTorch 2.4
    is_p2p: bool = False
    profiling_name: _Name = ""
    state: _Name = ""
    retired: bool = False
    time_created_ns: _Number | None = None
    timeout_ms: _Number | None = None
    input_sizes: Any = None
    input_dtypes: Any = None
    frames: Any = None

    @property
    def group(self) -> str:
        return self.process_group[0] if self.process_group else str(self.pg_id)

    @property
    def sequence(self) -> int:
        return self.seq_id if self.collective_seq_id is None else self.collective_seq_id

    @property
    def is_done(self) -> bool:
        return self.retired or self.state == "completed"

    @property
    def is_collective(self) -> bool:
        return not self.is_p2p and not self.profiling_name.partition(":")[2].startswith(("send", "recv"))


class _Config(msgspec.Struct):
    desc: _Name = ""
    ranks: Any = ""


class _Status(msgspec.Struct):
    last_enqueued_collective: _Number = -1
    last_completed_collective: _Number = -1


class _Dump(msgspec.Struct):
    entries: Annotated[list[_Entry], msgspec.Meta(max_length=200_000)] = []
    pg_config: Annotated[dict[_Name, _Config], msgspec.Meta(max_length=2000)] = {}
    pg_status: Annotated[dict[_Name, _Status], msgspec.Meta(max_length=2000)] = {}


def looks_like_dump(start: bytes) -> bool:
    """By a file's first block, already unpacked."""
    text = start.replace(b"\0", b"")
    is_container = _PICKLE.match(start) or text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith((b"{", b"```"))
    return bool(is_container) and b'"traceEvents"' not in text and any(sign.encode() in text for sign in _SIGNS)


def rank_of(path: Path) -> int | None:
    """A dump does not say whose it is. PyTorch ends the file's name with the rank."""
    for pattern, name in (
        (_RANK_IN_NAME[0], path.name),
        (_RANK_IN_NAME[1], path.name),
        (_RANK_IN_NAME[0], path.parent.name),
    ):
        if found := pattern.search(name):
            return int(found[1])
    return None


def read_dump(path: Path, rank: int | None = None) -> RankRecord:
    if rank is None and (rank := rank_of(path)) is None:
        raise XpulseError("collectives.no_rank", path=str(path))
    data = bytearray()
    for block in read_blocks(path):
        data += block
        if len(data) > MAX_DUMP_BYTES:
            raise XpulseError("files.too_large", path=str(path), limit_mib=MAX_DUMP_BYTES / 2**20)
    return parse_dump(bytes(data), rank, str(path))


def parse_dump(data: bytes, rank: int, source: str) -> RankRecord:
    try:
        if _PICKLE.match(data):
            content = plain_pickle.loads(data)
        else:
            content = msgspec.json.decode(unfenced(tidy("".join(decode_blocks([data], source)))))
        dump = msgspec.convert(content, _Dump, strict=False)  # JSON has the status numbers as strings
        if not content.keys() & {"entries", "pg_config", "pg_status"}:
            raise ValueError("no entries, pg_config or pg_status")
        return _record(dump, rank, source)
    except plain_pickle.NotPlainError as error:
        raise XpulseError("collectives.not_plain", path=source, opcode=str(error)) from None
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise XpulseError("collectives.damaged", path=source, reason=str(error)[:200]) from None


def _record(dump: _Dump, rank: int, source: str) -> RankRecord:
    groups = {name: Membership(config.desc or None, _ranks(config.ranks)) for name, config in dump.pg_config.items()}
    if unnamed := groups.pop("", None):  # Gloo gives one group, with no name: only the default can be trusted to it
        is_default = unnamed.ranks == tuple(range(len(unnamed.ranks)))
        groups.setdefault(DEFAULT_GROUP, Membership(None, unnamed.ranks if is_default else ()))
    entered: dict[str, int] = {}
    finished: dict[str, int] = {}
    # Where a group also sends and receives, its status counts those too, and says nothing of its collectives.
    mixed = {entry.group for entry in dump.entries if not entry.is_collective}
    for name, status in _statuses(dump).items():
        if name not in mixed:
            entered[name], finished[name] = status.last_enqueued_collective, status.last_completed_collective
    listed: dict[str, int] = {}
    for entry in dump.entries:
        known = groups.get(entry.group, Membership())
        if known.description is None:
            groups[entry.group] = Membership(next(iter(entry.process_group[1:]), None), known.ranks)
        if entry.is_collective:
            listed[entry.group] = max(listed.get(entry.group, 0), entry.sequence)
            if entry.is_done:
                finished[entry.group] = max(finished.get(entry.group, 0), entry.sequence)
    pending = tuple(_call(entry) for entry in dump.entries if not entry.is_done)
    last = _call(dump.entries[-1]) if dump.entries else None
    return RankRecord(rank, groups, entered | listed, finished, pending, last, source=source)


def _statuses(dump: _Dump) -> Mapping[str, _Status]:
    """By group name. The status is keyed by the rank's own ids, which entries link to names.

    A frozen rank dumps no entries. Ids and numeric names both count up as groups are made, so they pair off in order.
    """
    names = {str(entry.pg_id): entry.group for entry in dump.entries}
    if len(dump.pg_status) == len(dump.pg_config) and all(map(str.isdecimal, (*dump.pg_status, *dump.pg_config))):
        in_order = dict(zip(sorted(dump.pg_status, key=int), sorted(dump.pg_config, key=int), strict=True))
        if names.items() <= in_order.items():
            names = in_order
    return {names[key]: status for key, status in dump.pg_status.items() if key in names}


def _ranks(written: object) -> tuple[int, ...]:
    if isinstance(written, list) and len(written) <= MAX_RANKS and all(type(rank) is int for rank in written):
        written = str(written)
    return _parse_ranks(written) if isinstance(written, str) else ()


@lru_cache(maxsize=256)  # every rank repeats the list of the whole job
def _parse_ranks(written: str) -> tuple[int, ...]:
    ranks = tuple(int(rank) for rank in re.findall(r"\d{1,9}", written[: 8 * MAX_RANKS]))
    if any(rank >= MAX_RANKS for rank in ranks):
        raise ValueError(f"a rank above {MAX_RANKS}")
    return ranks


def _call(entry: _Entry) -> Call:
    name = entry.profiling_name.rpartition(":")[2]
    peer = _PEER.match(name)
    return Call(
        entry.group,
        entry.sequence if entry.is_collective else 0,
        name.partition(" ")[0] or None,
        _shape(_first(entry.input_dtypes, 1), _first(entry.input_sizes, 1)),
        entry.time_created_ns // 1_000_000 if entry.time_created_ns else None,
        entry.timeout_ms / 1000 if entry.timeout_ms else None,
        int(peer[1]) if peer else None,
        tuple(filter(None, map(_frame, _first(entry.frames, _MOST_FRAMES)))),
    )


def _first(values: object, count: int) -> Sequence[Any]:
    return values[:count] if isinstance(values, list | tuple) else ()


def _shape(dtypes: Sequence[Any], sizes: Sequence[Any]) -> str | None:
    if not sizes:
        return None
    dtype = dtypes[0][:40] if dtypes and isinstance(dtypes[0], str) else ""
    try:
        return f"{dtype}{msgspec.convert(_first(sizes[0], 16), list[_Number], strict=False)}"
    except msgspec.ValidationError:
        return None


def _frame(frame: object) -> tuple[str, str, int] | None:
    match frame:
        case {"name": str(name), "filename": str(file), "line": int(line)}:
            return name[:200], file[:1000], line
    return None
