"""The whole trace report against HolisticTraceAnalysis (HTA), and zooming a large flame graph in Chromium.

`python -m benchmarks.bench_traces 3000` also times a trace of that many megabytes.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.scorecard import Scorecard, measure

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT.parent / "shared"
PEER = ROOT / "build" / "peers" / "hta"
MEGABYTES = 300
FRAMES = 50_000

# From a wheel event to the end of the frame that shows it, rasterising included.
ZOOM_TIMES = """async () => {
  const canvas = document.querySelector(".flame canvas.graph");
  canvas.scrollIntoView();
  const { left, top, width } = canvas.getBoundingClientRect();
  const painted = () => new Promise((resolve) => requestAnimationFrame(resolve));
  const times = [];
  for (let turn = 0; turn < 40; turn++) {
    await painted();
    const began = performance.now();
    const where = { clientX: left + width / 3, clientY: top + 50 };
    canvas.dispatchEvent(new WheelEvent("wheel", { ...where, ctrlKey: true, deltaY: turn < 20 ? -25 : 25 }));
    await painted();
    canvas.getContext("2d").getImageData(0, 0, 1, 1);
    times.push(performance.now() - began);
  }
  return times;
}"""


def peer_python():
    """HTA asks for JupyterLab, which its analysis never imports, and fails on some traces with pandas 3."""
    python, ready = PEER / "bin" / "python", PEER / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*install, "--no-deps", "HolisticTraceAnalysis==0.5.0"], check=True)
        libraries = ["numpy", "pandas<3", "networkx", "plotly", "pydot", "psutil", "pyyaml"]
        subprocess.run([*install, "--no-warn-conflicts", *libraries], check=True)
        ready.touch()
    return python


def tiled(folder, megabytes):
    trace = folder / f"{megabytes}" / "trace.json"
    trace.parent.mkdir()
    source = REFERENCE / "data" / "traces" / "a100_ddp_backward.json.gz"
    tile = [sys.executable, REFERENCE / "tools" / "tile_trace.py", source, trace, str(megabytes)]
    subprocess.run(tile, check=True, stdout=subprocess.DEVNULL)
    return trace


def whole_report(card, trace, folder):
    answer = folder / "report.json"
    outputs = ["--json", "--html", folder / "report.html", "--folded", folder / "report.folded"]
    with answer.open("wb") as stdout:
        cost = measure([sys.executable, "-m", "xpulse", "trace", trace, *outputs], stdout, stderr=subprocess.DEVNULL)
    kernels = json.loads(answer.read_bytes())["summary"]["kernel_count"] if cost.status == 0 else 0
    size = f"{trace.stat().st_size / 1e6:,.0f} MB"
    card.holds(f"xpulse reads {size}: {kernels:,} kernels, whole copies of 2,700", kernels > 0 and kernels % 2700 == 0)
    card.note(f"xpulse on {size}, to JSON, HTML and folded stacks: CPU", cost.cpu_s, "s")
    card.note("  peak memory", cost.peak_mib, "MiB")
    return cost


def against_peer(card, folder, larger_megabytes):
    trace = tiled(folder, MEGABYTES)
    ours = whole_report(card, trace, folder)
    theirs = measure([peer_python(), REFERENCE / "tools" / "time_hta.py", trace.parent], stderr=subprocess.DEVNULL)
    card.holds("HTA reads the same file", theirs.status == 0)
    # Once on each side of the peer, so that a change in the machine's load counts for both.
    cpu_s = (ours.cpu_s + whole_report(card, trace, folder).cpu_s) / 2
    card.note("HTA, to its temporal, kernel and idle breakdowns: CPU", theirs.cpu_s, "s")
    card.note("  peak memory", theirs.peak_mib, "MiB")
    card.at_most("CPU time, as a share of HTA's", cpu_s / theirs.cpu_s, 1 / 8)
    card.at_most("Peak memory, as a share of HTA's", ours.peak_mib / theirs.peak_mib, 1 / 5)
    if larger_megabytes:
        larger = tiled(folder, larger_megabytes)
        growth = whole_report(card, larger, folder).cpu_s / cpu_s
        card.at_most(
            "Its CPU time a byte, against the first", growth * trace.stat().st_size / larger.stat().st_size, 1.25
        )


def zooming(card, folder):
    # Imported late: a measured child's peak memory starts at this process's.
    from playwright.sync_api import sync_playwright

    from tests.support.browser import launch_browser
    from tests.traces.recordings import bushy_report
    from xpulse.web.trace_report import render_html

    file = folder / "graph.html"
    file.write_text(render_html([bushy_report(FRAMES)], title="graph", language="en"), encoding="utf-8")
    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page()
        page.set_viewport_size({"width": 1600, "height": 1000})
        page.set_default_timeout(300_000)
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        before = main_thread_s(tools)
        times = page.evaluate(ZOOM_TIMES)
        each_ms = 1000 * (main_thread_s(tools) - before) / len(times)
    card.at_most(f"Zooming {FRAMES:,} frames: the page's CPU time for each step", each_ms, 50, "ms")
    card.note("  from wheel to pixels, by the clock: median", statistics.median(times), "ms")
    card.note("  longest", max(times), "ms")


def main_thread_s(tools):
    return next(
        row["value"] for row in tools.send("Performance.getMetrics")["metrics"] if row["name"] == "TaskDuration"
    )


def main():
    card = Scorecard()
    with tempfile.TemporaryDirectory() as scratch:
        if REFERENCE.is_dir():
            against_peer(card, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else None)
        else:
            print("The comparison with HTA is skipped: the reference traces are not beside the checkout.")
        zooming(card, Path(scratch))
    card.finish()


if __name__ == "__main__":
    main()
