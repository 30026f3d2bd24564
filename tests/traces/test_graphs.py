from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.traces.recordings import ADD, BACKWARD, EPOCH, MAIN, Recording, bushy_report, stacks, training
from xpulse.traces.families import family_of
from xpulse.traces.flame import FlameGraph
from xpulse.traces.frames import Frame, Layer
from xpulse.traces.kernel_names import short_name
from xpulse.traces.sampled import from_stacks
from xpulse.web.trace_report import flame_data

EVALUATE = "autograd::engine::evaluate_function: "


@pytest.mark.parametrize("by_flow", [True, False])
def test_a_backward_kernel_hangs_under_its_forward_line(by_flow):
    trace = Recording()
    forward = {} if by_flow else {"Sequence number": 5, "Fwd thread id": 0}
    backward = {} if by_flow else {"Sequence number": 5, "Fwd thread id": 1}
    trace.python("model.py(4): head", 0, 50)
    trace.operator("aten::t", 2, 3, **forward)
    trace.operator("aten::mm", 10, 20, **forward)
    trace.operator(f"{EVALUATE}MmBackward0", 100, 50, BACKWARD, **backward)
    trace.operator("MmBackward0", 105, 40, BACKWARD, **backward)
    trace.call("cuLaunchKernel", 110, tid=BACKWARD)
    trace.kernel("gradient", 200, 30)
    for phase, tid, time in (("s", MAIN, 10), ("f", BACKWARD, 105)) if by_flow else ():
        trace.events.append({"ph": phase, "cat": "fwdbwd", "id": 1, "pid": 1, "tid": tid, "ts": EPOCH + time})
    path = f"model.py(4): head;aten::mm;{EVALUATE}MmBackward0;MmBackward0;cuLaunchKernel;GPU:gradient"
    assert stacks(trace.report()) == {path: 30_000}


def test_backward_work_with_no_forward_operator_hangs_under_the_backward_call():
    trace, call = Recording(), "<built-in method run_backward of torch._C._EngineBase object>"
    trace.python("train.py(9): step", 0, 300)
    trace.python(call, 10, 200)
    trace.launch("sum", 50, 100, 10, f"{EVALUATE}AccumulateGrad", BACKWARD)
    assert stacks(trace.report()) == {
        f"train.py(9): step;{call};{EVALUATE}AccumulateGrad;cudaLaunchKernel;GPU:sum": 10_000
    }


def test_a_replay_has_many_kernels_and_one_delay_and_early_kernels_have_their_own_root():
    trace = Recording()
    trace.kernel("early", 0, 15, correlation=1)
    trace.call("cudaGraphLaunch", 1)
    trace.kernel("first", 20, 10)
    trace.kernel("second", 25, 10)
    report = trace.report()
    assert stacks(report) == {
        "[no recorded launch];GPU:early": 15_000,
        "cudaGraphLaunch;GPU:first": 10_000,
        "cudaGraphLaunch;GPU:second": 10_000,
    }
    assert (report.summary.device_busy_ns, report.summary.kernels_with_launch) == (30_000, 2)
    delays = {row["name"]: (row["calls"], row["total_ns"]) for row in report.tables()["launch_delays"]}
    assert delays == {"launch_delay": (1, 15_000), "queueing": (1, 10_000), "start_latency": (1, 5000)}


_SPANS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 30), st.sampled_from("abc")), min_size=1, max_size=25)


@given(_SPANS, _SPANS)
def test_widths_add_up_however_spans_overlap(spans, kernels):
    def covered(items):
        return 1000 * len({tick for start, length, _ in items for tick in range(start, start + length)})

    trace = Recording()
    for start, length, name in spans:
        trace.operator(name, start, length)
    for start, length, name in kernels:
        trace.call("cudaLaunchKernel", start, 0)
        trace.kernel(name, start, length)
    report = trace.report()
    totals = {mode: graph.total for mode, graph in report.graphs.items()}
    assert totals.get("device", 0) == report.summary.kernel_time_ns == 1000 * sum(length for _, length, _ in kernels)
    assert report.summary.device_busy_ns == covered(kernels)
    assert totals.get("cpu", 0) <= covered(spans)
    assert sum(report.breakdown.values()) == report.summary.duration_ns


def test_memory_and_traffic_graphs():
    trace = Recording()
    shapes = {"Input Dims": [[4, 8], [8, 2]], "Input type": ["float", "c10::Half"]}
    trace.operator("aten::mm", 0, 20, **shapes)
    trace.allocate(1, 512, address=1)
    trace.allocate(2, 64, address=2)
    trace.allocate(30, -512, address=1)
    trace.call("cudaLaunchKernel", 5)
    trace.kernel("k", 10, 5)
    trace.call("cudaMemcpyAsync", 40)
    trace.kernel("Memcpy HtoD (Pinned -> Device)", 50, 2, category="gpu_memcpy", bytes=4000)
    report = trace.report()
    assert stacks(report, "allocated") == {"aten::mm;[device memory]": 576}
    assert stacks(report, "held") == {"aten::mm;[device memory]": 64}
    assert stacks(report, "operands") == {"aten::mm": 4 * 8 * 4 + 8 * 2 * 2}
    assert stacks(report, "copied") == {"cudaMemcpyAsync;GPU:Memcpy HtoD (Pinned -> Device)": 4000}
    assert report.graph("copied").busy.sum() == 2000


def test_kernel_percentiles_are_measured_values():
    trace = Recording()
    for length in range(1, 201):
        trace.kernel("k", 1000 * length, length, **{"est. achieved occupancy %": 50})
    (row,) = trace.report().kernels
    assert (row.calls, row.p50_ns, row.p99_ns, row.max_ns, row.occupancy_pct) == (200, 100_000, 198_000, 200_000, 50)


def test_a_crowded_timeline_merges_bars_and_loses_no_span(monkeypatch):
    monkeypatch.setattr("xpulse.traces.timeline.MAX_BARS", 150)
    recording = training(steps=40)
    timeline = recording.report().timeline
    assert len(timeline.bars) <= 150
    assert timeline.bars.count.sum() == len(recording.events) - 40  # steps have a lane of their own


@pytest.mark.parametrize(
    ("kernel", "family"),
    [
        ("nvjet_tst_64x64_64x16_2x1_2cta_v_bz_bias_TNT", "matrix"),
        ("ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_32x5_nn", "matrix"),
        ("Cijk_Alik_Bljk_BBS_BH_MT256x128x64_MI16x16x1_SN", "matrix"),
        ("sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_nhwckrsc", "matrix_tf32"),
        ("void pytorch_flash::flash_fwd_kernel<Traits<128>>(Params)", "attention"),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize64x64x8_ffma_aligna4", "matrix_fp32"),
        ("volta_sgemm_128x64_nn", "matrix_fp32"),
        ("void vllm::reshape_and_cache_flash_kernel<half>(half*)", "movement"),
        ("SubTensorOpWithScalar1d", "elementwise"),
        ("_ZN2ck16tensor_operation6device18kernel_elementwiseINS_4HalfEEEv", "elementwise"),
        ("void multimem_all_reduce_kernel<c10::BFloat16, 16>(void*)", "communication"),
        ("small_reduce_kernel", "reduction"),
        ("void cutlass::device_kernel<GemmKernel>(Params)", "matrix_unsure"),
        ("triton__0d1d2d", "unknown"),
    ],
)
def test_kernel_families(kernel, family):
    assert family_of(kernel).id == family


def test_short_names_keep_what_tells_kernels_apart():
    assert short_name(ADD) == "CUDAFunctor_add (vectorized_elementwise_kernel)"
    assert short_name("_ZN2ck12_GLOBAL__N_16kernelIfEEvPf") == "ck::kernel"


_PROFILES = st.dictionaries(
    st.lists(st.sampled_from("abcd"), min_size=1, max_size=5).map(";".join), st.integers(1, 10**15)
)


@given(_PROFILES, _PROFILES)
def test_merging_adds_stacks_and_a_difference_keeps_both_sides(first, second):
    graphs = [
        FlameGraph.from_stacks(
            ([Frame(name, Layer.USER) for name in stack.split(";")], ns) for stack, ns in side.items()
        )
        for side in (first, second)
    ]
    expected = "".join(sorted(f"{stack} {value}\n" for stack, value in (Counter(first) + Counter(second)).items()))
    assert FlameGraph.merged(graphs).folded() == expected
    difference = flame_data(*graphs)
    assert (sum(difference["value"]), sum(difference["baseline"])) == (sum(first.values()), sum(second.values()))


def test_pruning_keeps_the_total_and_says_so():
    graph = bushy_report(2000).graph()
    data = flame_data(graph, limit=200)
    assert len(data["parent"]) <= 300
    assert (sum(data["value"]), data["pruned_from"]) == (graph.total, 2000)


def test_samples_blame_the_working_thread_not_an_idle_one():
    main, loader = ("main", "train.py", 3), ("__next__", "/env/site-packages/torch/utils/data/dataloader.py", 700)
    working = {(main, loader, ("decode", "data.py", 8)): 6 * 10**8, (main, ("step", "train.py", 20)): 4 * 10**8}
    report = from_stacks({"MainThread": working, "beat": {(("heartbeat", "log.py", 4),): 10**9}}, label="job")
    first = report.findings[0]
    assert (first.id, first.severity, first.place.function) == ("slow-dataloader", "warning", "decode")
    assert (report.hotspots[0].function, report.summary.kernel_count) == ("decode", None)
