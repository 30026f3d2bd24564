"""Text as people really save it: gzipped, UTF-16, GBK, with a BOM or colour codes."""

import codecs
import contextlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from xpulse.formats.packing import UntilDamage, unpack
from xpulse.model.errors import XpulseError

BLOCK_BYTES = 1 << 20
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78])")
# No-break, thin and full-width spaces, as web pages and chats have; and zero-width ones, as joined files have BOMs.
_ODD_SPACES = {"\xa0": " ", "\u2009": " ", "\u202f": " ", "\u3000": " ", "\u200b": "", "\ufeff": ""}
# ASCII with the quotes, dashes, no-break spaces, ° or µ of Windows-1252. GBK would swallow the letter after each.
_WESTERN = re.compile(rb"(?!.*[\xb0\xb5]{2})[\0-\x7f\x85\x91-\x97\xa0\xb0\xb5]*")
_FENCE = re.compile(r"(?m)^[ \t]*```.*$")
_CONTROL_BYTES = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])

Progress = Callable[[int], object]  # is told how many more bytes of a file, as stored, were read


def strip_escapes(text: str) -> str:
    """Without colours, cursor moves and window titles."""
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def tidy(text: str) -> str:
    """As it looked on the screen: with no escapes or NULs, and only ordinary spaces."""
    text = strip_escapes(text)
    for odd, plain in (("\0", ""), *(() if text.isascii() else _ODD_SPACES.items())):
        text = text.replace(odd, plain) if odd in text else text
    return text


def unfenced(text: str) -> str:
    """What is between the first two code fences, as copied from a chat or a ticket; all of it if there is none."""
    return _FENCE.split(text, 2)[1] if "```" in text and _FENCE.search(text) else text


def read_text(path: str | Path, limit_bytes: int) -> str:
    """A whole small file ("-" is standard input) with `\\n` line ends and no escapes."""
    size, parts = 0, []
    for part in decode_blocks(read_blocks(path), str(path)):
        size += len(part)
        if size > limit_bytes:
            raise XpulseError("files.too_large", path=str(path), limit_mib=limit_bytes / 2**20)
        parts.append(part)
    return strip_escapes(re.sub(r"\r+\n?", "\n", "".join(parts)))


def read_lines(path: str | Path, longest: int) -> UntilDamage[str]:
    """A file of any size, as `whole_lines` gives it."""
    return UntilDamage(whole_lines(decode_blocks(read_blocks(path), str(path)), longest))


def whole_lines(texts: Iterable[str], longest: int) -> Iterator[str]:
    """Tidy blocks of lines, each line ending in `\\n`. A line of over `longest` characters may lose its middle."""
    held = ""
    for text in texts:
        text = held + text.replace("\0", "")
        if "\n" not in text:  # a lone `\r` ends lines only where nothing else does, as in an editor
            text = text[:-1].replace("\r", "\n") + text[-1:]
        end = text.rfind("\n") + 1
        lines, held = text[:end], text[end : end + longest + 1]
        if "\r" in lines:
            lines = re.sub(r"\r(?<!\r\r)\r*\n", "\n", lines) if "\r\r" in lines else lines.replace("\r\n", "\n")
        if lines:
            yield tidy(lines)
    if held:
        yield tidy(held.rstrip("\r")) + "\n"


def read_blocks(path: str | Path, progress: Progress | None = None) -> Iterator[bytes]:
    """A file's bytes ("-" is standard input), unpacked if gzipped."""
    return unpack(_stored_blocks(path, progress), str(path))


def _stored_blocks(path: str | Path, progress: Progress | None) -> Iterator[bytes]:
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                yield block
                if progress:
                    progress(len(block))
    except FileNotFoundError:
        raise XpulseError("files.missing", path=str(path)) from None
    except IsADirectoryError:
        raise XpulseError("files.is_folder", path=str(path)) from None
    except OSError as error:
        raise XpulseError("files.unreadable", path=str(path), reason=error.strerror) from None


def decode_start(start: bytes) -> str:
    """The first bytes of a file as text, for telling its format. Empty if they are binary."""
    try:
        return "".join(decode_blocks([start], ""))
    except XpulseError:
        return ""


def decode_blocks(blocks: Iterable[bytes], name: str) -> Iterator[str]:
    """Decode a stream in bounded memory. Line ends and escapes are left as they are. Binary input is refused."""
    decoder = StreamDecoder(name)
    yield from filter(None, map(decoder.feed, blocks))
    if rest := decoder.flush():
        yield rest


class StreamDecoder:
    """Decodes bytes as they come. The encoding is told from the first piece, which is refused if it is binary."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._started = False
        self._wide: codecs.IncrementalDecoder | None = None
        self._held = b""

    def feed(self, block: bytes) -> str:
        if block and not self._started:
            self._started = True
            if encoding := _wide_encoding(block):
                self._wide = codecs.getincrementaldecoder(encoding)("replace")
            elif _is_binary(block):
                raise XpulseError("files.binary", path=self._name)
            block = block.removeprefix(codecs.BOM_UTF8)
        if self._wide:
            return self._wide.decode(block)
        data = self._held + block
        # No byte below "0" is ever the tail of a UTF-8 or GBK character, so a cut after one is safe.
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or data.rfind(b" ") + 1
        if not cut and len(data) > BLOCK_BYTES:
            cut = len(data)
        self._held = data[cut:]
        return decode(data[:cut])

    def flush(self) -> str:
        held, self._held = self._held, b""
        return self._wide.decode(b"", final=True) if self._wide else decode(held)


def decode(data: bytes) -> str:
    """UTF-8, or GBK or Windows-1252 where a line is not: one file may hold the output of programs that disagree."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "".join(map(_decode_line, data.splitlines(keepends=True)))


def _decode_line(line: bytes) -> str:
    for encoding in ("utf-8", "cp1252" if _WESTERN.fullmatch(line) else "gb18030"):
        with contextlib.suppress(UnicodeDecodeError):
            return line.decode(encoding)
    return line.decode("utf-8", "replace")


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _BOMS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0:4096:2], start[1:4096:2]
    for text_half, zero_half, encoding in ((even, odd, "utf-16-le"), (odd, even, "utf-16-be")):
        if len(zero_half) >= 2 and zero_half.count(0) > len(zero_half) / 2 and text_half.count(0) < len(text_half) / 20:
            return encoding
    return None


def _is_binary(start: bytes) -> bool:
    # NULs alone prove nothing: a log that was truncated while open, or written over NFS, has runs of them.
    sample = start[:8192].replace(b"\0", b"")
    if start and not start.strip(b"\0") and len(start) < BLOCK_BYTES:
        return True
    return len(sample) - len(sample.translate(None, _CONTROL_BYTES)) > len(sample) / 25
