"""Engines that are behind a proxy, wrongly addressed, or unwilling."""

import base64
import contextlib
import hashlib

import pytest

from tests.store.harness import NAMES, T0, OnEngines, row
from tests.support.commands import eventually, require_program, xpulse
from tests.support.engines import VictoriaMetrics
from tests.support.services import Process, free_port
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store.addresses import without_secrets
from xpulse.store.engines import Addresses, Engines
from xpulse.store.samples.tiers import Tiers
from xpulse.store.samples.victoria import forwarding
from xpulse.store.samples.victoria.client import Victoria
from xpulse.store.samples.victoria.store import VictoriaSamples

# The cluster edition has no package. Its two roles and its tenant are played by paths in front of the single node.
NGINX = """daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen 127.0.0.1:{insert}; auth_basic vm; auth_basic_user_file users;
            location /insert/7:1/prometheus/ {{ proxy_pass {engine}/; }} }}
  server {{ listen 127.0.0.1:{select}; if ($http_authorization != "Bearer t0ken") {{ return 401; }}
            location /select/7:1/prometheus/ {{ proxy_pass {engine}/; }} }}
}}"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, victoria):
    folder, insert, select = tmp_path_factory.mktemp("nginx"), free_port(), free_port()
    (folder / "nginx.conf").write_text(NGINX.format(insert=insert, select=select, engine=victoria.url))
    (folder / "users").write_text(f"ops:{{SHA}}{base64.b64encode(hashlib.sha1(b'p@ss').digest()).decode()}")
    with Process("-p", folder, "-c", "nginx.conf", "-e", "stderr", program=[require_program("nginx")]):
        eventually((folder / "nginx.pid").exists)
        yield f"http://ops:p%40ss@127.0.0.1:{insert}/insert/7:1/prometheus", f"http://127.0.0.1:{select}/select/7:1"


@contextlib.contextmanager
def forwarded(folder, engine, cap_bytes=2**30):
    problems = Problems()
    samples = VictoriaSamples(
        Tiers(folder), problems, engine, names=lambda: NAMES, server=folder.name, settle_s=0, cap_bytes=cap_bytes
    )
    with contextlib.closing(samples):
        samples.append([row(T0, 123, folder.name)])
        samples.forwarder.forward()
        yield samples, problems


def said_by(problems):
    return " ".join(one.render("en") for one in problems.current())


def test_a_cluster_has_an_address_and_credentials_for_each_role(cluster, victoria, tmp_path):
    with forwarded(tmp_path, engine := Victoria.at(*cluster, "t0ken")) as (_, problems):
        assert not problems.current()
    victoria.flush()
    (line,) = engine.export(f'{{node="{tmp_path.name}"}}', T0, T0 + 1)
    assert b'"xpulse_card_power_watts"' in line and b"[123]" in line


def test_a_clusters_read_address_follows_from_its_usual_ports():
    engine = Victoria.at("vm:8480/insert/3/prometheus/api/v1/write")
    assert engine.write_url.geturl() == "http://vm:8480/insert/3/prometheus"
    assert engine.read_url.geturl() == "http://vm:8481/select/3/prometheus"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda write, read: (write.replace("p%40ss", "wr0ng"), read, "t0ken"), "refused the credentials"),
        (lambda write, read: (write, read, "wr0ng"), "refused the credentials"),
        (lambda write, read: (write.replace("7:1/", "8/"), read, "t0ken"), "does not answer as VictoriaMetrics"),
        (lambda write, read: (f"http://ops:wr0ng@127.0.0.1:{free_port()}",), "Cannot reach VictoriaMetrics"),
    ],
)
def test_a_wrong_address_is_named_without_its_password_and_the_samples_stay(cluster, tmp_path, change, cause):
    with forwarded(tmp_path, Victoria.at(*change(*cluster))) as (samples, problems):
        assert cause in said_by(problems) and "wr0ng" not in said_by(problems) and "p%40ss" not in said_by(problems)
        assert [one.values.tolist() for one in samples.read([tmp_path.name], ["power_w"], T0, T0 + 1)] == [[123]]


def test_a_read_address_of_another_store_is_found_out(victoria, tmp_path, monkeypatch):
    monkeypatch.setattr(forwarding, "_PROBE_WITHIN_S", 0)
    monkeypatch.setattr(forwarding, "_PROBE_EVERY_S", 0)
    with forwarded(tmp_path, Victoria.at(victoria.new_url(), victoria.new_url())) as (samples, problems):
        victoria.flush()
        samples.forwarder.forward()
        assert "does not show at" in said_by(problems)


def test_reports_are_refused_only_once_the_local_cap_is_reached(tmp_path):
    with forwarded(tmp_path, Victoria.at(f"127.0.0.1:{free_port()}"), cap_bytes=1000) as (samples, _):
        samples.maintain(T0, None)
        with pytest.raises(XpulseError, match="waiting_gib"):
            samples.append([row(T0 + 1, 1)])


def test_samples_that_the_engine_drops_for_their_age_are_kept_beside_the_records(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(forwarding, "_PROBE_EVERY_S", 0)
    with (
        VictoriaMetrics("-retentionPeriod=1d") as victoria,
        contextlib.closing(OnEngines(victoria, postgres, tmp_path)) as store,
    ):
        store.add(row(T0, 100), row(T0 + 3000, 300))
        eventually(lambda: store.wait() or not list((tmp_path / "head").glob("*.db")))
        assert store.points() == {0: 100, 3000: 300}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("s3cret", "wr0ng", "password authentication failed"), ("/postgres", "/absent", "does not exist")],
)
def test_postgresql_says_why_it_does_not_let_a_server_in(postgres, tmp_path, old, new, cause):
    url = new.join(postgres.url.rsplit(old, 1))
    with pytest.raises(XpulseError, match=f"did not let xpulse in.*{cause}") as refusal:
        Engines(tmp_path, Addresses(share="own", records=url)).open_records(Problems()).reach()
    assert "s3cret" not in str(refusal.value) and "wr0ng" not in str(refusal.value)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--records", "mysql://u:wr0ng@db/x"], "is not an address of PostgreSQL"),
        (["--samples", "ftp://u:wr0ng@vm"], "is not an address of VictoriaMetrics"),
    ],
)
def test_an_address_of_the_wrong_form_stops_the_start_and_is_not_remembered(tmp_path, flags, cause):
    done = xpulse("server", "--data", tmp_path, "--port", 0, *flags)
    assert done.returncode == 2 and cause in done.stderr and "wr0ng" not in done.stderr
    assert Addresses.of(tmp_path) == Addresses()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://u:Sec@ret9@db:5432/x?sslmode=require", "postgresql://db:5432/x"),
        ("postgresql://db/x?password=Sec@ret9", "postgresql://db/x"),
        ("postgresql://a:1,[::1]:2/x", "postgresql://a:1,[::1]:2/x"),
        ("http://u:Secret9127.0.0.1:8428/x", "http://u:…"),
        ("host=db password=Secret9", "host=db password=…"),
    ],
)
def test_an_address_is_shown_without_its_password(url, shown):
    assert without_secrets(url) == shown
