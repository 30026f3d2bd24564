"""Tokens, the login, and the Host and Origin checks."""

import http.client

import pytest

from tests.support.commands import eventually, xpulse, xpulse_json
from tests.support.reporting import ScriptedAgent, card
from tests.support.services import Service
from xpulse.model.errors import XpulseError

NODES = "/api/v1/nodes"
NOWHERE = "/ui/nowhere"  # a 404 shows that a write got past the guard


def status(service, method="GET", path=NODES, token=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return service.request(method, path, None if method == "GET" else b"", headers, token)[0]


def log_in(service, query):
    connection = http.client.HTTPConnection("127.0.0.1", service.port)
    connection.request("GET", f"/login?{query}")
    with connection.getresponse() as response:
        return response.getheader("Set-Cookie", "").partition(";")[0], response.getheader("Location")


def test_on_loopback_viewing_is_open_and_acting_is_not(server):
    assert status(server) == 200
    assert status(server, token="wrong") == 401
    assert status(server, "POST", NOWHERE) == 401
    assert status(server, "POST", "/agent/report") == 401
    assert status(server, "POST", NOWHERE, token=server.token) == 404


def test_another_site_can_neither_read_nor_act(server):
    cookie, _ = log_in(server, f"token={server.token}")
    assert server.token not in cookie
    assert status(server, Host="rebound.example") == 403
    assert status(server, X_Forwarded_For="192.0.2.1") == 401
    assert status(server, "POST", NOWHERE, Cookie=cookie, Origin=server.url) == 404
    assert status(server, "POST", NOWHERE, Cookie=cookie, Origin="http://other.example") == 403
    assert status(server, "POST", NOWHERE, Cookie=cookie, Sec_Fetch_Site="same-site") == 403
    assert log_in(server, f"token={server.token}&next=//other.example")[1] == "./other.example"
    assert log_in(server, "token=wrong") == ("", None)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with Service("server", "--data", folder, env={"XPULSE_TOKEN": "", "XPULSE_SERVER_REQUIRE_LOGIN": "yes"}) as service:
        service.tokens = lambda *flags: xpulse_json("token", "--data", folder, *flags)
        yield service


def test_each_token_does_only_its_own_job(guarded):
    tokens = guarded.tokens()
    assert f"XPULSE_TOKEN={tokens['report']} xpulse agent --server {guarded.url}" in guarded.output
    assert [status(guarded, path=path) for path in ("/healthz", NODES, "/metrics", "/")] == [200, 401, 401, 401]
    asks = [("GET", NODES), ("POST", NOWHERE), ("POST", "/agent/report")]
    answers = {name: [status(guarded, *ask, tokens[name]) for ask in asks] for name in ("operator", "view", "report")}
    assert answers == {"operator": [200, 404, 400], "view": [200, 403, 403], "report": [403, 403, 400]}
    viewer, _ = log_in(guarded, f"token={tokens['view']}")
    assert [status(guarded, *ask, Cookie=viewer) for ask in asks] == [200, 403, 403]
    assert log_in(guarded, f"token={tokens['report']}") == ("", None)


def test_the_login_form_returns_to_the_page_that_was_wanted(guarded, page):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{guarded.url}/node?last=300")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 17, 22)"
    page.fill("[name=token]", guarded.tokens()["operator"])
    page.keyboard.press("Enter")
    page.wait_for_selector("body[data-ready]")
    assert page.url == f"{guarded.url}/node?last=300"
    assert all("401" in problem for problem in page.problems)
    page.problems.clear()


def test_the_report_token_rotates_with_no_outage(guarded):
    old = ScriptedAgent(guarded, "behind", token=guarded.tokens()["report"])
    tokens = guarded.tokens("--rotate", "report")
    eventually(lambda: status(guarded, "POST", "/agent/report", tokens["report"]) == 400)
    old.report(card(0, power_w=1))
    eventually(lambda: b"(behind)" in guarded.request("GET", "/ui/node", token=tokens["view"])[1])

    rotated = guarded.tokens("--revoke-earlier", "--rotate", "operator")
    eventually(lambda: status(guarded, token=tokens["operator"]) == 401)
    assert status(guarded, token=rotated["operator"]) == 200
    eventually(lambda: b"(behind)" not in guarded.request("GET", "/ui/node", token=tokens["view"])[1])
    with pytest.raises(XpulseError, match="does not know this token"):
        old.report(card(0, power_w=1))


def test_tokens_are_not_made_in_a_folder_with_no_server(tmp_path):
    assert xpulse("token", "--data", tmp_path).returncode == 2
    assert not list(tmp_path.iterdir())
