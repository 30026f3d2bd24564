"""The Trainer's `trainer_state.json`, or its `log_history` alone, as a stream: a huge or a cut one is no different."""

import math
import re
from collections.abc import Iterable

from xpulse.formats.text import decode_blocks, decode_start
from xpulse.training.lines import LONGEST_LINE
from xpulse.training.reader import LogReader
from xpulse.training.run import Run
from xpulse.training.values import number

FILE_NAME = r"^trainer_state\.json"
_HISTORY = re.compile(r'\s*\[\s*\n\s*\{[^{}]*"(?:eval_)?loss"\s*:')
_SWIFT_LIST = re.compile(r'\s*\[\s*\{[^{}]*"global_step/max_steps"')
_START = re.compile(r'[^{]{0,200}\{\s*"(?:best_\w+|trial_\w+|epoch|global_step|log_history|\w+_steps|total_flos)"')
_FACTS = {
    "global_step": "global_step",
    "max_steps": "total_steps",
    "num_train_epochs": "epochs",
    "total_flos": "total_flos",
    "best_model_checkpoint": "best_checkpoint",
}
_ITEM = re.compile(rf'\{{[^{{}}\[]*\}}|"({"|".join(_FACTS)})"\s*:\s*("[^"\n]{{1,500}}"|[\d.eE+]{{1,40}})(?=[\s,}}])')


def recognises(start: bytes) -> bool:
    text = decode_start(start[: 1 << 15])[:8192]
    return bool(_HISTORY.match(text) or _SWIFT_LIST.match(text) or (_START.match(text) and '"log_history"' in text))


def read(blocks: Iterable[bytes], name: str | None) -> Run:
    reader, held, line = LogReader(name), "", 1
    is_swifts = False
    for block in decode_blocks(blocks, name or "-"):
        is_swifts |= line == 1 and bool(_SWIFT_LIST.match(held + block))
        held += block
        if is_swifts and '"log_history"' in held:  # its last entry states the set-up, then repeats all the others
            entries, _, last = held.partition('"log_history"')[0].rpartition("{")
            reader.feed("\n" * (_read_items(reader, entries, line) - 1) + "{" + " ".join(last.split()))
            return reader.close()
        opened = held.rfind("{")
        # An entry that the block cuts in two waits for its other half.
        waits = opened > held.rfind("}") and len(held) - opened < LONGEST_LINE
        cut = opened if waits else max(held.rfind("\n"), held.rfind("}"), len(held) - LONGEST_LINE) + 1
        line, held = _read_items(reader, held[:cut], line), held[cut:]
    _read_items(reader, held, line)
    return reader.close()


def _read_items(reader: LogReader, text: str, line: int) -> int:
    counted = 0
    for found in _ITEM.finditer(text):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        if not found[1]:
            reader.feed_entry(" ".join(found[0].split()), line)
        elif found[1] == "best_model_checkpoint":
            if found[2][0] == '"':
                reader.feed_fact("best_checkpoint", found[2].strip('"'), found[0], line)
        elif (value := number(found[2].strip('"'))) is not None and math.isfinite(value):
            whole = value.is_integer() and found[1] != "total_flos"
            reader.feed_fact(_FACTS[found[1]], int(value) if whole else value, found[0], line)
    return line + text.count("\n", counted)
