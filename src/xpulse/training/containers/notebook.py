"""A Jupyter notebook: the saved outputs of its cells, with the Trainer's HTML table as tab-separated text."""

import html
import json
import re
from collections.abc import Iterable
from typing import Any

from xpulse.formats.text import decode_blocks, decode_start
from xpulse.model.errors import XpulseError
from xpulse.training.reader import LogReader
from xpulse.training.run import Run

FILE_NAME = r"\.ipynb"
MAX_CHARACTERS = 256 << 20
_START = re.compile(
    r'\s*\{\s*"(?:cells"\s*:\s*\[|nbformat|metadata"\s*:\s*\{.*"(?:kernelspec|colab|language_info)")', re.S
)
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*(?:"|\\?\Z)|[\[\]{},]')


def recognises(start: bytes) -> bool:
    return bool(_START.match(decode_start(start)))


def read(blocks: Iterable[bytes], name: str | None) -> Run:
    reader, path = LogReader(name), name or "-"
    for number, cell in enumerate(_dicts(_parse(_whole(blocks, path), path).get("cells")), 1):
        if cell.get("cell_type") != "markdown":
            reader.feed_cell(number, _joined(cell.get("source")), _texts(_dicts(cell.get("outputs"))))
    return reader.close()


def _whole(blocks: Iterable[bytes], path: str) -> str:
    size, parts = 0, []
    for block in decode_blocks(blocks, path):
        size += len(block)
        if size > MAX_CHARACTERS:
            raise XpulseError("files.too_large", path=path, limit_mib=MAX_CHARACTERS >> 20)
        parts.append(block)
    return "".join(parts)


def _parse(text: str, name: str) -> dict[str, Any]:
    try:
        try:
            return dict(json.loads(text, strict=False))
        except json.JSONDecodeError as error:
            return dict(json.loads(_closed(text[: error.pos]), strict=False))
    except (ValueError, RecursionError) as error:
        raise XpulseError("log.error.bad_notebook", path=name, reason=str(error)) from None


def _closed(text: str) -> str:
    """JSON that was cut short, ended after its last whole value."""
    closers, end, ending = "", 0, ""
    for found in _STRING_OR_BRACKET.finditer(text):
        mark = text[found.start()]
        if mark in "[{":
            closers = ("]" if mark == "[" else "}") + closers[:1000]
        elif mark in "]}":
            closers = closers[1:]
            end, ending = found.end(), closers
        elif mark == ",":
            end, ending = found.start(), closers
    return text[:end] + ending


def _texts(outputs: list[dict[str, Any]]) -> Iterable[str]:
    stream = ""  # one line may be split over several outputs
    for index, output in enumerate(outputs):
        if "text" in output:
            stream += _joined(output["text"])
            if index + 1 == len(outputs) or outputs[index + 1].get("name") != output.get("name"):
                yield stream
                stream = ""
        elif "ename" in output:
            frames = _joined(output.get("traceback"), "\n")
            ending = f"{output['ename']}: {output.get('evalue', '')}"
            heading = "" if "Traceback (most recent" in frames else "Traceback (most recent call last):\n"
            yield f"{heading}{frames}\n{ending}"
        elif isinstance(data := output.get("data"), dict):
            page = _joined(data.get("text/html"))
            yield (
                _without_tags(page)
                if "<progress" in page or "Training Loss" in page
                else _joined(data.get("text/plain"))
            )


def _without_tags(page: str) -> str:
    page = re.sub(r"</t[dh]> ?", "\t", re.sub(r"\s+", " ", page))
    page = re.sub(r"<(?:/tr|/div|br|table)\b[^<>]{0,400}>", "\n", page)
    lines = html.unescape(re.sub(r"<[^<>]{0,400}>", "", page)).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))


def _joined(text: Any, separator: str = "") -> str:
    return separator.join(map(str, text)) if isinstance(text, list) else text if isinstance(text, str) else ""


def _dicts(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
