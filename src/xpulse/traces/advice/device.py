"""Time lost in how the device is fed and used."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from xpulse.model.findings import Finding
from xpulse.traces.activity import Activity
from xpulse.traces.advice.saving import loss, milliseconds
from xpulse.traces.arrays import Ints, Mask, sums
from xpulse.traces.columns import WorkKind
from xpulse.traces.execution import Execution
from xpulse.traces.families import MATRIX, MATRIX_FP32, MATRIX_TF32, Family
from xpulse.traces.frames import where
from xpulse.traces.kernel_names import short_name
from xpulse.traces.tables import DeviceRow

TINY_KERNEL_NS = 10_000  # about what it costs the host to launch one
_SHORT_GAP_NS = 100_000
_RELEASING = re.compile(r"Free|Release|Unmap")
_WITHOUT_MATRIX_UNITS = re.compile(r"GTX|T(400|600|1000)\b|MX\d{3}|Radeon|MI(25|50|60)\b")


def host_bound(run: Execution, activity: Activity, explained_ns: int) -> Iterator[Finding]:
    """`explained_ns` of the wait already has a finding that names the Python code behind it."""
    gaps = activity.gaps[activity.gaps.start > 0]  # the wait for the very first kernel is the profiler's own start
    starved = activity.parts["idle_host"] & run.window
    lost = starved.within(gaps.start, gaps.end)
    yield from loss(
        "host-bound",
        int(lost.sum()) - explained_ns,
        run.window.total,
        run.place_of(run.launches.origin[gaps.next_work], lost),
        warn_from=0.25,
        gaps=int((lost > 0).sum()),
        busy_share=round((activity.busy & run.window).total / run.window.total, 9),
    )


def tiny_kernels(run: Execution, activity: Activity) -> Iterator[Finding]:
    """Fusing or replaying them would close the short gaps before them."""
    tiny = run.is_kernel & (run.duration < TINY_KERNEL_NS)
    count, kernels = int(tiny.sum()), int(run.is_kernel.sum())
    if count < 100 or 2 * count < kernels:
        return
    gaps = activity.gaps
    gaps = gaps[tiny[gaps.next_work] & (gaps.end - gaps.start < _SHORT_GAP_NS)]
    lost = run.window.within(gaps.start, gaps.end)
    origin = run.launches.origin[gaps.next_work]
    operators = run.called_operator_frames(origin)
    yield from loss(
        "tiny-kernels",
        int(lost.sum()),
        run.window.total,
        run.place_of(origin, lost),
        warn_from=0.20,
        count=count,
        kernels=kernels,
        limit_us=TINY_KERNEL_NS // 1000,
        source=run.heaviest_name(np.where(operators >= 0, operators, run.work.frame[gaps.next_work]), lost),
    )


def blocking_sync(run: Execution, activity: Activity) -> Iterator[Finding]:
    gaps, calls = activity.after_sync
    lost = (activity.parts["idle_sync"] & run.window).within(gaps.start, gaps.asked)
    operators = run.called_operator_frames(calls)
    yield from loss(
        "blocking-sync",
        int(lost.sum()),
        run.window.total,
        run.place_of(calls, lost),
        warn_from=0.10,
        calls=len(np.unique(calls[lost > 0])),
        call=run.heaviest_name(np.where(operators >= 0, operators, run.spans.frame[calls]), lost),
    )


def blocking_copies(run: Execution, activity: Activity) -> Iterator[Finding]:
    """Copies between host and device during which no kernel ran."""
    work = run.work
    crosses = where(
        run.frames, lambda frame: re.search(r"HtoD|DtoH|HostToDevice|DeviceToHost|MEMCPY_ASYNC", frame.name)
    )
    copies = (work.kind == WorkKind.COPY) & crosses[work.frame]
    exposed = activity.parts["copies"] & run.window
    lost = exposed.within(work.start[copies], work.end[copies])
    pageable = where(run.frames, lambda frame: "Pageable" in frame.name)[work.frame[copies]]
    size = work.bytes[copies]
    yield from loss(
        "blocking-copies",
        (exposed & run.device_time_of(copies)).total,
        run.window.total,
        run.place_of(run.launches.origin[copies], lost),
        warn_from=0.10,
        copies=int(copies.sum()),
        pageable=int(pageable.sum()),
        mib=round(int(size.sum()) / 2**20, 1) if (size >= 0).all() else None,
    )


def no_mixed_precision(run: Execution, devices: Sequence[DeviceRow]) -> Iterator[Finding]:
    if any(_lacks_matrix_units(device) for device in devices):
        return
    fp32, tf32, narrow = (_of_family(run, family) for family in (MATRIX_FP32, MATRIX_TF32, MATRIX))
    fp32_ns, tf32_ns, narrow_ns = ((run.device_time_of(rows) & run.window).total for rows in (fp32, tf32, narrow))
    if fp32_ns + tf32_ns <= narrow_ns:  # mixed precision is on, and the rest stays wide on purpose
        return
    wide = fp32 | tf32
    # 16-bit matrix units have 8 times the peak of plain FP32 and twice that of TF32; real kernels gain less.
    yield from loss(
        "no-mixed-precision",
        fp32_ns // 2 + tf32_ns // 3,
        run.window.total,
        run.place_of(run.launches.origin[wide], run.duration[wide]),
        warn_from=0.10 if fp32_ns > tf32_ns else None,
        fp32_ms=milliseconds(fp32_ns),
        tf32_ms=milliseconds(tf32_ns),
        kernel=_heaviest_kernel(run, wide, run.duration[wide]),
    )


def exposed_communication(run: Execution, activity: Activity) -> Iterator[Finding]:
    rows = run.is_communication
    exposed = activity.parts["exposed_communication"] & run.window
    lost = exposed.within(run.work.start[rows], run.work.end[rows])
    communicating_ns = (activity.communication & run.window).total
    # The first and last steps also wait for the other ranks' profilers to start and stop.
    by_step = exposed.within(run.steps.start, run.steps.end)
    yield from loss(
        "exposed-communication",
        int(by_step.clip(max=by_step[1:-1].max()).sum()) if len(by_step) >= 3 else exposed.total,
        run.window.total,
        run.place_of(run.launches.origin[rows], lost),
        warn_from=0.15,
        overlap=round(1 - exposed.total / max(1, communicating_ns), 9),
        kernel=_heaviest_kernel(run, rows, lost),
    )


def allocator_churn(run: Execution, activity: Activity) -> Iterator[Finding]:
    calls = np.flatnonzero(activity.allocating_spans)
    start, end = run.spans.start[calls], run.spans.end[calls]
    idle = activity.parts["idle_allocation"] & run.window
    lost = idle.within(start, end)
    releases = run.spans_named(_RELEASING)[calls]
    # A cache that is still filling only allocates, and does so early. Churn gives memory back, again and again.
    step = run.steps.index_at(start[releases])
    parts = (
        np.unique(step[step >= 0]) if len(run.steps) > 1 else np.unique(start[releases] * 8 // max(1, run.length_ns))
    )
    if len(parts) >= (2 if len(run.steps) > 1 else 5):
        yield from loss(
            "allocator-churn",
            idle.total,
            run.window.total,
            run.place_of(calls, lost),
            warn_from=0.10,
            allocations=int((~releases).sum()),
            releases=int(releases.sum()),
        )


def _of_family(run: Execution, family: Family) -> Mask:
    return np.isin(run.work.frame, [frame for frame, found in run.families.items() if found == family])


def _heaviest_kernel(run: Execution, rows: Mask, weight: Ints) -> str | None:
    totals = sums(run.work.frame[rows], weight, len(run.frames))
    return short_name(run.kernel_name(int(totals.argmax())))[:120] if totals.any() else None


def _lacks_matrix_units(device: DeviceRow) -> bool:
    is_old = device.capability is not None and int(device.capability.partition(".")[0]) < 7
    return is_old or bool(_WITHOUT_MATRIX_UNITS.search(device.name or ""))
