import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.traces.recordings import HALF_GEMM, ascend_text, bushy_report, report_of, training
from tests.traces.test_command import save_job
from xpulse.traces.analysis import analyse_all
from xpulse.traces.comparison import compare
from xpulse.web.trace_report import render_html

HOSTILE = "</script><b>"
RULER_PX, ROW_PX, GUTTER_PX = 20, 19, 176
expect.set_options(timeout=60_000)


@pytest.fixture
def show(page, tmp_path):
    def opened(reports, language="en", comparison=None):
        file = tmp_path / "report.html"
        file.write_text(render_html(reports, title=HOSTILE, language=language, comparison=comparison), encoding="utf-8")
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")

    return opened


def on_row(canvas, share, row):
    return {"x": share * canvas.bounding_box()["width"], "y": RULER_PX + (row + 0.5) * ROW_PX}


def downloaded(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return Path(download.value.path()).read_text(encoding="utf-8")


def test_a_report_from_advice_to_a_kernels_launch(page, show):
    recording = training(late=5000)
    recording.launch(HOSTILE, 59_950, 59_960, 30, HOSTILE)
    report = recording.report()
    show([report])
    expect(page.locator(".banner h1")).to_contain_text("write_log takes 33% of the time")
    assert page.locator("[data-section] > h2").all_inner_texts() == [
        "Advice",
        "CPU/GPU summary",
        "Kernel analysis",
        "Tracing",
    ]

    kernels = page.locator("[data-table=kernels]")
    expect(kernels.locator("tbody td").first).to_have_text(HALF_GEMM)
    kernels.get_by_role("button", name="Total").click()
    expect(kernels.locator("tbody td").first).to_have_text(HOSTILE)
    expect(page.locator("[data-section=kernels] .ytick").last).to_have_text(HOSTILE)
    assert downloaded(page, ".export_folded") == report.folded()
    assert sum(json.loads(downloaded(page, ".export_speedscope"))["profiles"][0]["weights"]) == report.graph().total

    # The stream is the last lane, and the first matrix kernel runs from 5 to 14 ms of 60.
    lanes = page.locator(".timeline canvas")
    lanes.scroll_into_view_if_needed()
    box = lanes.bounding_box()

    def x_of(milliseconds):
        return GUTTER_PX + (box["width"] - GUTTER_PX) * milliseconds / 60

    lanes.click(position={"x": x_of(10), "y": box["height"] - 12})
    assert page.locator(".timeline .picked li").all_text_contents()[:3] == [
        "cudaLaunchKernel",
        "aten::mm",
        "forwardtrain.py:10",
    ]
    expect(page.locator(".flame .picked")).to_contain_text("35.6 ms")

    lanes.hover(position={"x": x_of(8), "y": 10})
    page.mouse.down()
    lanes.hover(position={"x": x_of(12), "y": 10})
    page.mouse.up()
    expect(page.locator(".flame .range")).to_be_visible()
    stack, _, value = downloaded(page, ".export_folded").strip().rpartition(" ")
    assert (stack.rpartition(";")[2], int(value)) == (f"GPU:{HALF_GEMM}", pytest.approx(4e6, rel=0.03))
    page.go_back()
    expect(page.locator(".flame .range")).to_have_count(0)

    page.get_by_role("button", name="Show in the flame graph").first.click()
    expect(page.locator(".flame [data-value=cpu]")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".flame .found")).to_have_text("1/1 · 33.3%")
    page.locator(".flame canvas.graph").first.hover()
    page.keyboard.press("1")
    expect(page.locator(".flame .found")).to_have_text("0/4 · 33.3%")
    page.keyboard.press("3")
    expect(page.locator(".sandwich tbody tr")).to_have_count(1)
    expect(page.locator(".sandwich h3")).to_have_text(["Callers", "Callees"])
    assert HOSTILE in downloaded(page, ".timeline .export")


def test_fifty_thousand_frames_zoom_and_a_hostile_name_stays_text(page, show):
    show([bushy_report(50_000, [HOSTILE])])
    canvas = page.locator(".flame .beside canvas.graph")
    canvas.click(position=on_row(canvas, 0.5, 1))
    expect(page.locator(".flame .picked .frame")).to_have_text(HOSTILE)
    canvas.dblclick(position=on_row(canvas, 0.01, 3))
    expect(canvas).not_to_have_attribute("data-shown", "0 1")
    page.keyboard.press("0")
    expect(canvas).to_have_attribute("data-shown", "0 1")
    page.fill(".flame input[type=search]", "function_49999")
    page.keyboard.press("Enter")
    expect(page.locator(".flame .picked .frame").first).to_have_text("function_49999")
    assert page.evaluate("[...document.querySelectorAll('b')].filter((b) => !b.closest('.meter')).length") == 0


def test_ranks_and_a_comparison_in_chinese(page, show, tmp_path):
    (tmp_path / "job").mkdir()
    reports = analyse_all(save_job(tmp_path / "job", late=5000))
    show(reports, "zh", compare(reports[0], training(gemm=4000).report()))
    expect(page.locator("[data-section=ranks] tr", has_text="慢 rank")).to_contain_text("worker1.json")
    page.locator("[data-section=ranks]").scroll_into_view_if_needed()
    expect(page.locator("[data-section=ranks] .heatmap-label", has_text="5.01 ms")).to_have_count(4)
    expect(page.locator("[data-table=changed_kernels] tbody tr").first).to_contain_text("+4.90 ms")
    expect(page.locator(".flame .caption")).to_contain_text("红色表示增加")
    page.select_option("nav select", label="worker1.json")
    expect(page.locator(".banner h1")).to_contain_text("write_log")
    expect(page.locator(".timeline canvas")).to_have_attribute("data-shown", "0 60000000")


def test_a_column_that_no_row_has_is_left_out(page, show):
    show([training().report()])
    expect(page.locator("[data-table=devices] th")).to_have_text(["Device", "Name", "Capability", "Busy"])
    show([report_of(ascend_text())])
    expect(page.locator("[data-table=devices] th")).to_have_text(["Busy"])
    expect(page.locator("[data-table=kernels] th").last).to_have_text("Max")
    expect(page.locator("[data-table=kernels] th[aria-sort=descending]")).to_have_text("Total")


def test_folding_function_totals_and_callers(page, show):
    show([bushy_report(1)])
    found = page.evaluate("""async () => {
      const { Profile } = await import("xpulse/trace/profile");
      const names = ["a.py(1): f", "nn.Module: Block_0", "nn.Module: Block_1", "torch/m.py(2): call", "aten::mm"];
      const profile = new Profile({ names, short: [], layers: [2, 3, 3, 3, 5],
        parent: [-1, 0, 0, 1, 2, 3, 4, 5], frame: [0, 1, 2, 3, 3, 4, 4, 0], value: [1, 0, 0, 2, 0, 10, 20, 5] }, "cpu");
      const totals = ({ frame, total }) => [...frame].map((f, at) => `${profile.frames[f].title} ${total.value[at]}`);
      const tree = profile.folded(profile.tree(), null);
      const f = tree.functions().find((row) => row.frame === 0);
      return [totals(tree), [f.self, f.total], totals(tree.callers(4)), totals(tree.callees(4))];
    }""")
    assert found == [
        ["all 38", "f 38", "nn.Module: Block 37", "aten::mm 35", "f 5"],
        [6, 38],
        ["aten::mm 35", "nn.Module: Block 35", "f 35"],
        ["aten::mm 35", "f 5"],
    ]
