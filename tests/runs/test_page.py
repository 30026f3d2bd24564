"""The Runs page in a real browser, fed by a real agent."""

import gzip
import subprocess
import sys

from playwright.sync_api import expect

from tests.runs.printing import OUT_OF_MEMORY, ScriptedLog, nan_steps, run_where, steps
from tests.standins.drivers import Nvml
from tests.support.commands import eventually
from tests.support.reporting import ScriptedAgent, now_ms
from tests.support.services import Process

PATIENT = {"timeout": 60_000}
PASTE = """(text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text", text);
  document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""
DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of Object.entries(files)) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def test_a_job_on_a_card_is_followed_into_the_browser(server, page, tmp_path):
    path = tmp_path / "<b>job.txt"
    with path.open("wb") as output:
        job = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=output, stderr=output, bufsize=0)
    env = {**Nvml(tmp_path / "driver", cards=2, pid=job.pid).environment, "XPULSE_AGENT_INTERVAL_S": "0.3"}
    follow = [] if sys.platform == "linux" else ["--log", path]
    with job, Process("agent", "--server", server.url, "--node", "real", "--data", tmp_path, *follow, env=env):
        job.stdin.write(b"starting <img src=x>\n")
        eventually(lambda: run_where(server, path))
        job.stdin.write(steps(1, 40).encode())
        server.open(page, "/runs")
        page.get_by_role("link", name="<b>job.txt", exact=True).click()
        expect(page.locator("[data-verdict=healthy]")).to_be_visible(**PATIENT)
        expect(page.locator("#timeline figcaption", has_text="Temperature")).to_contain_text("card 0", **PATIENT)
        expect(page.locator("#log")).to_contain_text("starting <img src=x>")

        job.stdin.write(nan_steps(41, 50).encode())
        expect(page.locator("[data-verdict=sick]")).to_contain_text("NaN", **PATIENT)
        area = page.locator("#timeline .cell.critical .area").first
        area.click(position={"x": area.bounding_box()["width"] - 2, "y": 60})
        expect(page.locator("#log .chosen")).to_have_text("step 50 | loss nan | lr 0.001", **PATIENT)

        job.stdin.write(OUT_OF_MEMORY.encode())
        job.stdin.close()
        expect(page.locator("[data-verdict=failed]")).to_be_visible(**PATIENT)


def test_old_runs_are_shown_by_step_and_laid_over_each_other(server, page):
    logs = [ScriptedLog("/work/first.log"), ScriptedLog("/work/second.log")]
    texts = [steps(1, 50, lambda step: 1.1 * (3 - step / 50)), steps(1, 50, lambda step: 3 - step / 50)]
    parcels = [log.parcel(text, now_ms(), is_fresh=False) for log, text in zip(logs, texts, strict=True)]
    ScriptedAgent(server, "old").report(parcels=parcels)
    first, second = (eventually(lambda log=log: run_where(server, log.path)) for log in logs)
    server.open(page, f"/runs?run={first['id']}&lang=zh")
    expect(page.get_by_role("button", name="按步数")).to_have_attribute("aria-pressed", "true")
    page.select_option("#against", second["id"])
    expect(page.locator("[data-curve=loss] .legend")).to_contain_text("second.log", **PATIENT)
    assert page.inner_text("[data-curve=loss] .against") == "第 46–50 步较基线 +10%"


def test_a_log_can_be_pasted_or_dropped(server, page):
    server.open(page, "/runs")
    page.evaluate(PASTE, steps(1, 30) + nan_steps(31, 40))
    expect(page.locator("[data-verdict=sick]")).to_contain_text("NaN", **PATIENT)
    page.evaluate(
        DROP,
        {"job.out.gz": list(gzip.compress(steps(1, 30).encode())), "job.err": list(OUT_OF_MEMORY.encode("utf-16"))},
    )
    expect(page.locator("[data-verdict=failed]")).to_contain_text("memory", **PATIENT)
    page.evaluate(DROP, {"weights.bin": list(range(256))})
    expect(page.locator("#paste-status")).to_contain_text("weights.bin", **PATIENT)
    assert len(page.problems) == 1 and "400" in page.problems.pop()
    assert server.request("POST", "/ui/runs/read", b"[]\n", token=None)[0] == 401
    assert server.request("POST", "/ui/runs/read", b'[["a", 9]]\nshort')[0] == 400


def test_on_a_phone_each_verdict_is_whole(server, page):
    log = ScriptedLog("/work/a-rather-long-name-for-the-log-of-one-training-run.log")
    ScriptedAgent(server, "phone").report(parcels=[log.parcel(steps(1, 50), now_ms(), is_fresh=False)])
    eventually(lambda: run_where(server, log.path))
    page.set_viewport_size({"width": 390, "height": 844})
    server.open(page, "/runs")
    expect(page.locator("#runs .badge").first).to_be_visible(**PATIENT)
    assert page.locator("#runs .table").evaluate("(table) => table.scrollWidth <= table.clientWidth")
