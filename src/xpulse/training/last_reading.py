"""What the last reading of a plain loop says of the run. Only that line is searched, so reading costs no more."""

import re

_EPOCH = re.compile(r"(?i)epoch[ :\[(]{0,4}(\d{1,9}) ?(?:/|of) ?(\d{1,9})")
_FRACTION = re.compile(r"(?<![\d/.])(\d{1,12})/ *(\d{1,12})(?![\d/])")
_KERAS = re.compile(r"\d/\d{1,12} (?:\[[=>.]{1,80}\] -|━{1,80}|-) (?:ETA: |\d{1,9}s |\d{1,4}:\d\d)")


def is_keras(line: str) -> bool:
    return bool(_KERAS.search(line))


def closes_last_epoch(line: str, heading: str, is_whole_epoch: bool) -> bool:
    """`heading` is the last `Epoch 3/3` on a line of its own. A reading within an epoch must count its batches."""
    counters = re.split(r"(?i)loss|损失", line)[0]
    epoch = _EPOCH.search(counters) or _EPOCH.search(heading)
    if not epoch or not 0 < int(epoch[1]) == int(epoch[2]):
        return False
    parts = _FRACTION.findall(_EPOCH.sub("", counters))  # batches, and perhaps folds
    return all(int(done) == int(total) for done, total in parts) if parts else is_whole_epoch
