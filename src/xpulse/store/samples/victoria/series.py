"""Blocks as VictoriaMetrics' JSON lines, under the names and in the units of `/metrics`, and back."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache

import msgspec
import numpy as np

from xpulse.model.metrics import METRICS
from xpulse.model.prometheus import entity_of, family_of, labels_of
from xpulse.store.samples.blocks import Block
from xpulse.store.samples.series import Key, Values
from xpulse.store.samples.victoria.client import Victoria

_FAMILIES = {name: family_of(metric) for name, metric in METRICS.items()}
_METRIC_OF = {family.name: name for name, family in _FAMILIES.items()}
_OTHER = "xpulse_other_"  # a newer agent's metric
_BYTES_PER_REQUEST = 4 << 20
_DIGITS = 11  # VictoriaMetrics keeps 12 of a fraction
_encode = msgspec.json.encode


class _Line(msgspec.Struct):
    metric: dict[str, str]
    values: list[float | None]
    timestamps: msgspec.Raw


_lines = msgspec.json.Decoder(_Line)


def send(engine: Victoria, blocks: Iterable[tuple[str, Block]], names: Mapping[str, str]) -> None:
    """`names` gives each node's name by its key."""
    for body in bodies(blocks, names):
        engine.write(body)


def bodies(blocks: Iterable[tuple[str, Block]], names: Mapping[str, str]) -> Iterator[bytes]:
    parts, size = [], 0
    for node, block in blocks:
        parts.append(_lines_of(node, names.get(node, node), block))
        if (size := size + len(parts[-1])) >= _BYTES_PER_REQUEST:
            yield b"".join(parts)
            parts, size = [], 0
    if size:
        yield b"".join(parts)


def fetch(
    engine: Victoria, nodes: Collection[str], metrics: Collection[str] | None, start_ms: int, end_ms: int
) -> dict[str, list[Block]]:
    """By node; a block for each list of times, which most of a node's series share."""
    selector = f"node_key=~{_any_of(nodes)}"
    if metrics is not None:
        selector += f",__name__=~{_any_of(map(_name_of, metrics))}"
    groups: dict[tuple[str, bytes], tuple[list[Key], list[Values]]] = {}
    for text in engine.export(f"{{{selector}}}", start_ms, end_ms) if nodes and start_ms < end_ms else ():
        try:
            line = _lines.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise engine.not_understood(text) from None
        if key := _key_of(line.metric):
            keys, rows = groups.setdefault((line.metric["node_key"], bytes(line.timestamps)), ([], []))
            keys.append(key)
            rows.append(np.array(line.values, np.float64))
    found: dict[str, list[Block]] = {}
    for (node, times), (keys, rows) in groups.items():
        block = Block(keys, np.array(msgspec.json.decode(times), np.int64), _rounded(np.array(rows) / _factors(keys)))
        found.setdefault(node, []).append(block)
    return found


def _lines_of(node: str, name: str, block: Block) -> bytes:
    if not block.values.size:
        return b""
    own = b"," + _encode({"node": name, "node_key": node})[1:] + b',"values":['
    table, is_known = _rounded(block.values * _factors(block.keys), _DIGITS + 3), ~np.isnan(block.values)
    ending = b'],"timestamps":' + _encode(block.times.tolist()) + b"}\n"
    parts: list[bytes] = []
    is_whole = is_known.all(axis=1)
    for row, values in zip(
        np.flatnonzero(is_whole).tolist(), _encode(table[is_whole].tolist())[2:-2].split(b"],["), strict=False
    ):
        parts += (_opening(block.keys[row]), own, values, ending)
    for row in np.flatnonzero(is_known.any(axis=1) & ~is_whole).tolist():
        values, times = (_encode(array[is_known[row]].tolist()) for array in (table[row], block.times))
        parts += (_opening(block.keys[row]), own, values[1:], b',"timestamps":', times, b"}\n")
    return b"".join(parts)


@lru_cache(maxsize=65536)
def _opening(key: Key) -> bytes:
    metric, entity = key
    labels = labels_of(METRICS[metric].kind, entity) if metric in METRICS else {"entity": entity}
    if metric in METRICS and entity_of(METRICS[metric].kind, labels) != entity:
        labels["entity"] = entity
    return _encode({"metric": {"__name__": _name_of(metric), **{k: v for k, v in labels.items() if v}}})[:-2]


def _name_of(metric: str) -> str:
    return _FAMILIES[metric].name if metric in _FAMILIES else _OTHER + metric


def _key_of(labels: Mapping[str, str]) -> Key | None:
    name = labels.get("__name__", "")
    if metric := _METRIC_OF.get(name):
        return metric, labels.get("entity") or entity_of(METRICS[metric].kind, labels)
    return (name.removeprefix(_OTHER), labels.get("entity", "")) if name.startswith(_OTHER) else None


def _factors(keys: Iterable[Key]) -> Values:
    return np.array([[_FAMILIES[metric].factor if metric in _FAMILIES else 1.0] for metric, _ in keys])


def _rounded(values: Values, digits: int = _DIGITS) -> Values:
    """Takes off what a change of unit added. Whole numbers keep all their digits."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = 10.0 ** np.clip(digits - 1 - np.floor(np.log10(np.abs(values))), 0, 22)
    rounded: Values = np.rint(values * scales) / scales
    return rounded


def _any_of(names: Iterable[str]) -> str:
    return json.dumps("|".join(map(re.escape, names)))
