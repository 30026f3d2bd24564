"""1,000 refreshes of a node's page in Chromium, with 8 cards, an hour of history and every chart in view."""

import statistics

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.scorecard import Scorecard
from tests.support.browser import launch_browser
from tests.support.services import Service

WARM_UP, REFRESHES = 100, 1000
# The longest that a message waited for the page's thread, during one refresh and the frame that paints it.
REFRESH = """async () => {
  const [before, channel] = [document.body.dataset.refreshes, new MessageChannel()];
  let [last, longest, isDone] = [performance.now(), 0, false];
  channel.port1.onmessage = () => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
    if (!isDone) setTimeout(() => channel.port2.postMessage(0));
  };
  channel.port2.postMessage(0);
  dispatchEvent(new Event("refresh"));
  while (document.body.dataset.refreshes === before) await new Promise(requestAnimationFrame);
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  isDone = true;
  channel.port1.close();
  return Math.max(longest, performance.now() - last);
}"""


def main():
    card = Scorecard()
    with Service("demo", "--nodes", 1) as demo, sync_playwright() as playwright:
        browser = launch_browser(playwright)
        page = browser.new_page(viewport={"width": 1920, "height": 1900})
        demo.open(page, "/node?last=3600")
        tools = page.context.new_cdp_session(page)
        drawn = []
        page.on("request", lambda request: drawn.append("ui/history" in request.url))

        def memory_mib():
            tools.send("HeapProfiler.collectGarbage")
            heap = tools.send("Runtime.getHeapUsage")["usedSize"]
            return heap / 2**20, psutil.Process(demo.process.pid).memory_info().rss / 2**20

        for _ in range(WARM_UP):
            page.evaluate(REFRESH)
        before = memory_mib()
        drawn.clear()
        blocked_ms = [page.evaluate(REFRESH) for _ in range(REFRESHES)]
        after = memory_mib()
    card.holds("all three figures were redrawn each time", sum(drawn) >= 3 * REFRESHES)
    card.note("longest block in a refresh, median", statistics.median(blocked_ms), "ms")
    card.at_most("longest block in a refresh, p99", statistics.quantiles(blocked_ms, n=100)[98], 200, "ms")
    card.note("longest block of all", max(blocked_ms), "ms")
    for name, first, last in zip(("browser heap", "server memory"), before, after, strict=True):
        card.note(f"{name} after warming up", first, "MiB")
        card.at_most(f"{name} after {REFRESHES:,} more, as a ratio", last / first, 1.1)
    card.finish()


main()
