"""Evidence from the server's history."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from xpulse.capture.standstill import StacksFile
from xpulse.diagnosis.evidence import Event, Evidence, Log, Metrics, Series, State, Worker
from xpulse.diagnosis.server_findings import Placement, Profiled, ServerFindings
from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding, Place
from xpulse.model.metrics import EVIDENCE_METRICS, SERVING_METRICS
from xpulse.server.faults.records import Faults
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.history import History, read_history
from xpulse.server.hub import Hub
from xpulse.server.links.watchdog import WatchdogSection
from xpulse.server.nodes import Node
from xpulse.server.profiles.digest import ProcessDigest
from xpulse.server.profiles.records import Profile, Profiles
from xpulse.server.runs.record import RunRecord
from xpulse.server.runs.service import Runs
from xpulse.server.serving import service as serving
from xpulse.server.serving.engines import EngineSites, Sited
from xpulse.server.why.alarms import alarms_of
from xpulse.server.why.scope import Scope
from xpulse.store.records.jobs import node_of_rank
from xpulse.store.samples.series import HOUR_MS, WINDOW_MS
from xpulse.training.crashes.blame import first_real
from xpulse.training.run import Run

MOST_NODE_HOURS = 160  # in full detail: about 300 MiB
_FRESH_MS = 900_000
_LATE_MS = 300_000


def evidence_of(hub: Hub, scope: Scope) -> Evidence:
    evidence = Evidence(scope.subject, is_simulated=hub.is_simulated)
    if step_ms := step_of(scope):
        evidence.unseen.append(message("why.unseen.coarse", minutes=step_ms // 60_000, limit=MOST_NODE_HOURS))
    for node in scope.nodes:
        _add_node(evidence, scope, node, list(history_of(hub, scope, node)))
    evidence.unseen += [one for one in hub.problems.current() if one.key.startswith("store.victoria")]
    for node, event in events_of(hub, scope):
        evidence.node(node.name).events.append(event)
    _add_logs(hub, evidence, scope)
    for stacks in stacks_of(hub, scope):
        evidence.workers.append(Worker(stacks.rank, stacks.node, stacks.pid, snapshots=list(stacks.snapshots)))
    server_findings_of(hub, scope).add_to(evidence)
    if engines_of(hub, scope):
        evidence.is_training = any(run.judgement.is_training for run in scope.runs)
    return evidence


def server_findings_of(hub: Hub, scope: Scope) -> ServerFindings:
    return ServerFindings(
        requests=_requests_of(hub, scope),
        profiles=_profiles_of(hub, scope),
        alerts=alarms_of(hub.service(Alerts), scope),
        workers=_placements_of(scope),
    )


def step_of(scope: Scope) -> int:
    node_hours = len(scope.nodes) * (scope.end_ms - scope.start_ms) / HOUR_MS
    return 0 if node_hours <= MOST_NODE_HOURS else WINDOW_MS if node_hours <= 100 * MOST_NODE_HOURS else HOUR_MS


def history_of(hub: Hub, scope: Scope, node: Node) -> Iterator[History]:
    engines = {one.engine.entity for one in engines_of(hub, scope) if one.node is node}
    metrics = [*EVIDENCE_METRICS, *(SERVING_METRICS if engines else ())]
    for one in read_history(hub, [node], metrics, scope.start_ms, scope.end_ms, step_of(scope)):
        if one.series.metric in SERVING_METRICS:
            is_own = one.series.entity in engines
        else:
            is_own = one.device is None or scope.has_card(node, one.series.entity)
        if is_own:
            yield one


def losses_of(scope: Scope, node: Node, history: Sequence[History]) -> dict[str, int]:
    """The last reading of each card that is lost now, by its label, if the time asked about goes past it."""
    lost = {device.label for device in node.devices() if device.health == "lost"}
    ends = ((one.device, int(one.series.times[-1])) for one in history if one.device and len(one.series.times))
    last_ms = dict(sorted(end for end in ends if end[0] in lost))
    return {label: at for label, at in last_ms.items() if scope.end_ms > min(at + 10_000, now_ms() - 10_000)}


def events_of(hub: Hub, scope: Scope) -> Iterator[tuple[Node, Event]]:
    nodes = {node.key: node for node in scope.nodes}
    for burst in hub.service(Faults).during(nodes, scope.start_ms, scope.end_ms):
        node, device = nodes[burst.node], burst.slot and burst.slot.partition(":")[2]
        for one in burst.sightings:
            yield node, Event(one.time_ms, one.fault, Place(node.name, device, quote=one.text))


def stacks_of(hub: Hub, scope: Scope) -> Iterator[StacksFile]:
    """Those taken since the job last made a step, from when it has then stood still."""
    progress_ms = max((run.progress_ms or 0 for run in scope.runs), default=0)
    for node, profile, process in _profiled(hub, scope, progress_ms or scope.end_ms - _FRESH_MS):
        if snapshots := process.snapshots:
            if progress_ms and len(snapshots) > 1:
                snapshots = [replace(snapshots[0], time_ms=min(progress_ms, profile.time_ms)), *snapshots[1:]]
            yield StacksFile(node=node.name, pid=process.pid, rank=process.rank, snapshots=snapshots)


def _add_node(evidence: Evidence, scope: Scope, node: Node, history: list[History]) -> None:
    own = evidence.node(node.name)
    # With no readings from that time, nobody was reading the kernel's log either.
    own.has_kernel_log = any(len(one.series.times) for one in history) and (
        isinstance(status := node.inventory.facts.get("kernel_log"), dict) and status.get("state") == "ok"
    )
    for one in history:
        entity = one.series.entity
        metrics = (
            own.card(one.device).metrics
            if one.device
            else own.entities.setdefault(entity, Metrics())
            if entity
            else own.host
        )
        earlier = metrics[one.series.metric]  # of the card that had the slot before
        added = Series.of(one.series.times, one.series.values)
        metrics[one.series.metric] = earlier.joined(added) if len(earlier) else added
    for device in node.devices():
        if card := scope.has_card(node, device.slot) and own.cards.get(device.label):
            card.bus_id, card.name = device.bus_id, device.name
    for label, last_ms in losses_of(scope, node, history).items():
        own.card(label).states.append(State(last_ms, "lost"))


def _add_logs(hub: Hub, evidence: Evidence, scope: Scope) -> None:
    for record in scope.runs:
        try:
            run = hub.service(Runs).readings(record)
        except XpulseError as error:
            evidence.unseen.append(error.message)
            continue
        if record.updated_ms > scope.end_ms + _LATE_MS:  # its end is after the time asked about
            earlier: dict[str, Any] = {
                name: getattr(run, name).until(scope.end_ms / 1000) for name in ("training", "evaluation", "progress")
            }
            run = replace(run, crashes=(), ending=None, **earlier)
        node = printer_of(hub, scope, record, run)
        evidence.logs.append(Log(run, node.name if node else None))
    if any(crash.cause == "collective-timeout" for log in evidence.logs for crash in log.run.crashes):
        world_size = scope.job.world_size if scope.job else None
        evidence.collectives = hub.service(WatchdogSection).records(scope.runs, world_size)


def printer_of(hub: Hub, scope: Scope, record: RunRecord, run: Run) -> Node | None:
    rank = crash.place.rank if (crash := first_real(run.crashes)) else None
    return hub.nodes.by_key(record.node if len(record.nodes) == 1 else node_of_rank(scope.workers, rank))


def _placements_of(scope: Scope) -> list[Placement]:
    names = {node.key: node.name for node in scope.nodes}
    return [
        Placement(one.rank, names.get(one.node), one.pid, one.slots.partition(" ")[0].partition(":")[2] or None)
        for one in scope.workers
    ]


def _profiles_of(hub: Hub, scope: Scope) -> list[Profiled]:
    traced: dict[str, ProcessDigest] = {}
    for node, _, process in _profiled(hub, scope, scope.end_ms - _FRESH_MS):
        if not process.is_sampled:
            traced.setdefault(node.key, process)  # the first is that of all its ranks
    return [Profiled(one.label, one.rank, one.findings) for one in traced.values()]


def _profiled(hub: Hub, scope: Scope, since_ms: int) -> Iterator[tuple[Node, Profile, ProcessDigest]]:
    """Each node's newest profile of the job."""
    pids: dict[str, set[int]] = {}
    writers = [(one.node, one.pid) for run in scope.runs for one in run.writers]
    for key, pid in [*writers, *((one.node, one.pid) for one in scope.workers)]:
        pids.setdefault(key, set()).add(pid)
    for node in scope.nodes:
        found = hub.service(Profiles).find(node, pids[node.key], since_ms, scope.end_ms) if node.key in pids else []
        if newest := next((one for one in found if one.digest), None):
            yield from ((node, newest, process) for process in (newest.digest.processes if newest.digest else ()))


def engines_of(hub: Hub, scope: Scope) -> list[Sited]:
    sites = (one for one in hub.service(EngineSites).all() if one.node in scope.nodes)
    return [one for one in sites if any(scope.has_card(one.node, slot) for slot in one.engine.slots)]


def _requests_of(hub: Hub, scope: Scope) -> Finding | None:
    if not (sources := [one.source for one in engines_of(hub, scope)]):
        return None
    service = hub.service(serving.Serving)
    asked = serving.Scope(sources, max(scope.start_ms, scope.end_ms - _FRESH_MS), scope.end_ms)
    whole = service.counts(asked).whole
    return service.slowness(asked, whole).finding() if whole.total else None
