"""The demo, walked through as an operator would."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.commands import eventually
from tests.support.services import Service
from xpulse.diagnosis.engine import diagnose
from xpulse.diagnosis.folder import read_folder


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    with Service("demo", env={"TMPDIR": str(scratch)}) as service:
        yield service
    assert not list(scratch.glob("xpulse-demo-*"))


def test_it_starts_with_an_hour_of_labelled_history(demo):
    nodes, series = demo.get("/api/v1/nodes"), demo.get("/api/v1/series", metric="power_w")
    assert nodes["simulated"] and series["simulated"]
    assert [len(node["devices"]) for node in nodes["nodes"]] == [8] * 14
    assert [len(one["times"]) > 1100 for one in series["series"]] == [True] * 112
    assert b'simulated="true"' in demo.request("GET", "/metrics")[1]


def test_every_page_fits_a_phone_in_chinese_and_says_that_it_is_simulated(demo, page):
    page.set_viewport_size({"width": 390, "height": 844})
    demo.open(page, "/missing?lang=zh")
    assert page.inner_text("h1") == "没有这个页面"
    assert "404" in page.problems.pop()
    for path in page.eval_on_selector_all(".top nav a", "links => links.map((link) => link.pathname)"):
        page.goto(demo.url + path)
        page.wait_for_selector("body[data-ready]")
        assert "模拟" in page.locator("body > .simulated").inner_text(), path
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        page.evaluate("document.querySelectorAll('pre, code, .mono').forEach((quoted) => quoted.remove())")
        assert not re.findall(r"(?:[A-Za-z']+,? ){3}[a-z]+", page.inner_text("main")), path
    assert page.url.endswith("/api")
    assert max(page.eval_on_selector_all("input", "all => all.map((one) => one.getBoundingClientRect().right)")) < 390


def alert_of(demo, rule, cause):
    alert = eventually(lambda: demo.get("/api/v1/alerts", rule=rule)["alerts"])[0]
    eventually(lambda: demo.get("/api/v1/why", node=alert["node"])["cause"] == cause)
    return alert


def test_the_cause_is_one_click_from_the_alerts_page(demo, page):
    alert = alert_of(demo, "crash", "hang")
    demo.open(page, "/alerts")
    assert page.locator("#open article:not(:has(a[href^='why?']))").count() == 0
    page.locator(f"#open [data-incident='{alert['incident']}']").get_by_role("link", name="Why?").click()
    assert re.search(r"hang.*sim-014 · card 3.*11", page.inner_text(".why-report .stats"), re.DOTALL)


@pytest.mark.parametrize(
    ("rule", "cause", "blamed"), [("card-lost", "device-lost", "sim-012 · card 6"), ("nan-loss", "nan-loss", "")]
)
def test_the_cause_is_two_clicks_from_an_alert_s_message(demo, page, rule, cause, blamed):
    incident = alert_of(demo, rule, cause)["incident"]
    (link,) = (one["link"] for one in demo.get("/ui/alerts")["incidents"] if one["incident"] == incident)
    demo.open(page, f"/{link}")  # where its message leads
    page.click("a.why")
    assert re.search(f"{cause}.*{blamed}", page.inner_text(".why-report .stats"), re.DOTALL)


@pytest.mark.parametrize(
    ("job", "cause"), [("distil-3b", "device-lost"), ("reward-model", "hang"), ("pretrain-13b", "thermal-throttling")]
)
def test_a_bundle_blames_what_its_server_does(demo, tmp_path, job, cause):
    told = eventually(lambda: (one := demo.get("/api/v1/why", job=job))["cause"] == cause and one)
    (saved := tmp_path / "bundle.zip").write_bytes(demo.request("GET", f"/api/v1/bundle?job={job}")[1])
    again = diagnose(read_folder(saved)).to_json("en")
    names = ("verdict", "cause", "node", "device", "ranks")
    assert told["ranks"] and [again[name] for name in names] == [told[name] for name in names]


def test_a_slow_run_leads_with_its_job_s_verdict_and_shows_the_rank_to_blame(demo, page):
    eventually(lambda: "thermal-throttling" in [one["cause_id"] for one in demo.get("/ui/verdicts")["verdicts"]])
    demo.open(page, "/runs")
    assert "Thermal throttling" in page.inner_text("#runs tr:has-text('pretrain-13b')")
    page.get_by_role("link", name="pretrain-13b.simulated.log").click()
    assert page.inner_text("#ranks .answer a") == "rank 21 (sim-003 card 5)"
    assert page.inner_text("#answer h1") == "pretrain-13b: Thermal throttling"
    page.click("#ranks .answer a")
    page.wait_for_url("**/node?*")
    expect(page.locator("main")).to_contain_text("pretrain-13b: Thermal throttling", timeout=60_000)


def test_history_that_is_still_arriving_is_no_stall(demo):
    stalls = demo.get("/api/v1/alerts", rule="stall")["alerts"]
    assert {one["node"] for one in stalls if one["end"]} == set()


@pytest.mark.parametrize(
    ("path", "meant"),
    [("/node?node=SIM-03", "sim-003"), ("/jobs?id=pretrain", "pretrain-13b")],
)
def test_a_mistyped_name_links_to_the_one_that_was_meant(demo, page, path, meant):
    demo.open(page, path)
    assert "Did you mean" in page.inner_text("main .notice")
    page.locator("main .notice").get_by_role("link", name=meant).click()
    expect(page.locator("#answer")).to_contain_text(meant, timeout=60_000)
    assert all("404" in problem for problem in page.problems)
    page.problems.clear()
