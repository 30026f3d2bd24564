"""A recording as columns: in bulk if it has the shared layout, or else row by row."""

from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from xpulse.diagnosis.folder.bulk import in_bulk
from xpulse.diagnosis.folder.tracks import Key, Recording, Spend
from xpulse.formats.readings_csv import CsvReadings, Reading

_BATCH = 10_000


def read_recording(path: Path, spend: Spend) -> Recording:
    """Raises XpulseError for a file that is none."""
    try:
        return in_bulk(path, spend)
    except ValueError:
        return by_rows(path, spend)


def by_rows(path: Path, spend: Spend) -> Recording:
    file = CsvReadings(path)
    recording = tracks_of(file, spend)
    recording.zone, recording.warnings = file.zone, file.warnings()
    return recording


def tracks_of(readings: Iterable[Reading], spend: Spend = lambda _: None) -> Recording:
    recording = Recording()
    columns: dict[tuple[Key, str], tuple[array[int], array[float]]] = {}
    for count, reading in enumerate(readings, 1):
        key = (reading.node, reading.device, reading.entity)
        track = recording.track(key)
        track.labels.update(reading.labels)
        track.note(reading.time_ms, reading.labels.get("health"), reading.labels.get("fault_code"))
        for name, value in reading.metrics.items():
            times, values = columns.get((key, name)) or columns.setdefault((key, name), (array("q"), array("d")))
            times.append(reading.time_ms)
            values.append(value)
        if count % _BATCH == 0:
            spend(_BATCH * len(reading.metrics))
    for (key, name), (times, values) in columns.items():
        recording.tracks[key].pieces[name] = [(np.asarray(times, np.int64), np.asarray(values))]
    return recording
