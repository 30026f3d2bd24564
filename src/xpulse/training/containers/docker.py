"""The file that Docker keeps of a container's output: a JSON object for each line."""

from collections.abc import Iterable

from xpulse.formats.container_log import unwrap
from xpulse.formats.text import BLOCK_BYTES, decode_blocks, whole_lines
from xpulse.training.reader import LogReader
from xpulse.training.run import Run

FILE_NAME = r"-json\.log"


def recognises(start: bytes) -> bool:
    return start.startswith(b'{"log":') and unwrap(start.partition(b"\n")[0]) is not None


def read(blocks: Iterable[bytes], name: str | None) -> Run:
    reader = LogReader(name)
    for lines in whole_lines(decode_blocks(blocks, name or "-"), BLOCK_BYTES):
        # As `docker logs` prints it. Giving each line its time would rule out skimming a huge file.
        reader.feed("".join(passage.text for passage in unwrap(lines.encode()) or ()), backlog=True)
    return reader.close()
