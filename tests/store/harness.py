"""A sample store with a clock that the test moves. Tests that use only this should pass on any engine."""

import contextlib
import functools
import resource
from dataclasses import replace

from xpulse.formats import wire
from xpulse.model.metrics import METRICS
from xpulse.model.problems import Problems
from xpulse.settings.storage import StorageSettings
from xpulse.store.ageing import Ageing
from xpulse.store.engines import Addresses, Engines
from xpulse.store.samples.embedded import EmbeddedSamples
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS, Columns, Row
from xpulse.store.samples.tiers import Tiers
from xpulse.store.samples.victoria.store import VictoriaSamples

T0 = 20_000 * DAY_MS  # 2024-10-04, midnight
NAMES = {"a": "node-a", "b": "node-b"}
POWER = ("power_w", "nvidia:0")


def inline(work, *arguments):
    return work(*arguments)


@functools.cache
def _columns_of(keys):
    entities = {}
    for metric, entity in keys:
        entities.setdefault((METRICS[metric].kind, entity), []).append((metric, 1))
    layout = wire.Layout(tuple(wire.Entity(kind, name, tuple(metrics)) for (kind, name), metrics in entities.items()))
    return Columns(wire.encode(layout))


def row(time_ms, values, node="a"):
    """`values` is by (metric, entity); a lone number is POWER."""
    values = values if isinstance(values, dict) else {POWER: values}
    columns = _columns_of(tuple(values))
    return Row(
        node, time_ms, columns, [None if values[key] is None else round(values[key] * 10) for key in columns.keys]
    )


class Store:
    def __init__(self, folder, now_ms=T0):
        self.folder, self.now_ms = folder, now_ms
        self.settings = StorageSettings()
        self._open()

    def _open(self):
        self.problems = Problems()
        self.samples = self._new_samples()
        self.wait(0)

    def _new_samples(self):
        return EmbeddedSamples(Tiers(self.folder), self.problems)

    def add(self, *rows):
        self.samples.append(rows)

    def restart(self):
        self.samples.close()
        self._open()

    def wait(self, span_ms=WINDOW_MS):
        self.now_ms += span_ms
        self.samples.maintain(self.now_ms, inline)

    def age(self, days, **changes):
        """Lets that long pass under the server's eyes, then expires."""
        self.wait(4 * HOUR_MS)
        self.wait(int(days * DAY_MS) - 4 * HOUR_MS)
        self.expire(**changes)

    def expire(self, **changes):
        retention = Ageing(self.folder / "nowhere", self.now_ms).retention(replace(self.settings, **changes))
        self.samples.observe(retention)
        self.samples.expire(retention, NAMES, self.now_ms, inline)

    def read(self, step_ms=0, start_ms=0, end_ms=wire.LAST_TIME_MS, nodes=("a", "b"), metrics=METRICS):
        found = self.samples.read(nodes, metrics, start_ms, end_ms, step_ms)
        return {(series.node, series.metric, series.entity): series for series in found}

    def points(self, **query):
        """Each value of node a's POWER, by its time after T0."""
        series = self.read(**query).get(("a", *POWER))
        return dict(zip((series.times - T0).tolist(), series.values.tolist(), strict=True)) if series else {}

    def rollups(self, step_ms, node="a", key=POWER):
        """(mean, low, high, count) by the bucket's time after T0."""
        series = self.read(step_ms, nodes=[node], metrics=key[:1])[(node, *key)]
        figures = zip(
            *(part.tolist() for part in (series.values, series.lows, series.highs, series.counts)), strict=True
        )
        return dict(zip((series.times - T0).tolist(), figures, strict=True))

    def problem_keys(self):
        return {problem.key for problem in self.problems.current()}

    def close(self):
        self.samples.close()


class OnEngines(Store):
    """The test drives the forwarder, and has VictoriaMetrics show at once what it has taken."""

    def __init__(self, victoria, postgres, folder, now_ms=T0):
        self.victoria = victoria
        self.engines = Engines(folder, Addresses(share="own", samples=victoria.new_url(), records=postgres.new_url()))
        self.records = self.engines.open_records(Problems())
        self.records.reach()
        super().__init__(folder, now_ms)

    def _new_samples(self):
        tiers, engine = self.engines.tiers, self.engines.victoria
        return VictoriaSamples(
            tiers, self.problems, engine, names=lambda: NAMES, server="own", settle_s=0, cap_bytes=2**30
        )

    def wait(self, span_ms=WINDOW_MS):
        self.now_ms += span_ms
        heads = self.samples._heads
        for _ in range(20):
            self.samples.forwarder.forward()
            self.victoria.flush()
            self.samples.maintain(self.now_ms, inline)
            if all(head is heads.current for head in heads.all):
                return

    def close(self):
        super().close()
        self.records.close()


@contextlib.contextmanager
def full_disk(room_bytes=0):
    """No file of this process can grow past that size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
