"""Servers that share one pair of engines, and nodes that keep reporting whatever happens to them."""

import contextlib
import json
import threading
import time
from collections import Counter

from tests.store.harness import inline
from tests.support.commands import eventually
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.support.services import Service
from xpulse.model.errors import XpulseError
from xpulse.model.jobs import Member, Share
from xpulse.model.problems import Problems
from xpulse.settings.storage import StorageSettings
from xpulse.store.engines import Engines
from xpulse.store.onlooker import known_nodes


class Fleet:
    def __init__(self, folder, victoria, postgres, *more):
        self.folder, self.victoria, self.samples, self.records = (
            folder,
            victoria,
            victoria.new_url(),
            postgres.new_url(),
        )
        (folder / "artefacts").mkdir()
        self._flags = ["--samples", self.samples, "--records", self.records, "--artefacts", folder / "artefacts", *more]

    def server(self, name, **options):
        return Service("server", "--data", self.folder / name, *self._flags, **options)

    def stored(self, node, family="xpulse_card_power_watts"):
        """Each (time, value) in VictoriaMetrics itself, with how many times it is there."""
        self.victoria.flush()
        own = {"match[]": f'{family}{{node="{node}"}}', "extra_label": self.samples.partition("extra_label=")[2]}
        end = time.time() + 1  # its own default leaves out the present second
        lines = map(json.loads, self.victoria.get("/api/v1/export", end=end, **own).splitlines())
        return Counter(point for line in lines for point in zip(line["timestamps"], line["values"], strict=True))


def in_job(name, rank=0, slots=("ascend:0",), began_ms=1):
    return {"jobs": [Share(name, "slurm", began_ms, name=name, members=(Member(7, began_ms, slots, rank),))]}


class Reporter:
    """Like an agent, it keeps what was not acknowledged, and sends that once a report gets through."""

    def __init__(self, service, name, facts=None):
        self.name, self.agent, self.facts = name, ScriptedAgent(service, name), facts
        self.temperature_c, self.acknowledged, self.kept = 50, set(), []

    def report(self):
        time_ms = now_ms()
        point, agent = (time_ms, 100 + time_ms % 97), self.agent
        packed = agent.pack(card(power_w=point[1], temperature_c=self.temperature_c), time_ms=time_ms, facts=self.facts)
        self.kept.append((point, packed))
        try:
            agent.connection.report([packed.report], [packed.layout], packed.inventory)
            self.acknowledged.add(self.kept.pop()[0])
            if self.kept:
                agent.backlog([packed for _, packed in self.kept])
                self.acknowledged.update(point for point, _ in self.kept)
                self.kept = []
        except XpulseError:
            pass


class Load:
    def __init__(self, *reporters, every_s=0.2):
        self.reporters, self._every_s, self._stop = reporters, every_s, threading.Event()
        self._threads = [threading.Thread(target=self._run, args=[one]) for one in reporters]

    def _run(self, reporter):
        while not self._stop.wait(self._every_s):
            reporter.report()

    def goes_on(self, reporters=None, reports=3, timeout=60):
        """Returns once that many more have been acknowledged of each."""
        wanted = {one: len(one.acknowledged) + reports for one in reporters or self.reporters}
        deadline = time.monotonic() + timeout
        while any(len(one.acknowledged) < count for one, count in wanted.items()):
            assert time.monotonic() < deadline, "reports are not being acknowledged"
            time.sleep(0.05)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()


def problems_of(service):
    return {one["id"]: one["message"] for one in service.get("/api/v1/status")["problems"]}


def confirm_heads(folder, victoria):
    """As the server would a few minutes later."""
    names = {record.key: record.name for record in known_nodes(folder)}
    with contextlib.closing(
        Engines.of(folder).open_samples(Problems(), StorageSettings(settle_s=0), lambda: names)
    ) as samples:
        eventually(
            lambda: victoria.flush() or samples.maintain(now_ms(), inline) or not list(folder.glob("head/*.db")), 300
        )
