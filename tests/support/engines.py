"""Debian's VictoriaMetrics and PostgreSQL, on loopback, with folders and settings of their own."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import psutil
import psycopg
import pytest

from tests.support.commands import eventually, require_program
from tests.support.services import Service, free_port

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_NOBODY = 65534


class _Engine:
    def __init__(self):
        self.port, self.process = free_port(), None
        self.folder = Path(tempfile.mkdtemp(prefix="xpulse-engine-"))

    def signal(self, number):
        """To all of its processes, as a machine's failure would."""
        parent = psutil.Process(self.process.pid)
        parent.send_signal(signal.SIGSTOP)
        for process in [*parent.children(), parent]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self):
        if self.process.poll() is None:
            children = psutil.Process(self.process.pid).children()
            self.signal(signal.SIGKILL)
            self.process.wait()
            eventually(lambda: not any(map(_is_alive, children)))

    def cpu_s(self):
        parent = psutil.Process(self.process.pid)
        return sum(sum(one.cpu_times()[:4]) for one in [parent, *parent.children()])

    def _run(self, command, is_up, **options):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, **options)

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with contextlib.suppress(OSError, psycopg.OperationalError):
                return is_up() is not False

        eventually(answers)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class VictoriaMetrics(_Engine):
    def __init__(self, *flags):
        self._program, self._flags = require_program("victoria-metrics"), flags or ["-retentionPeriod=100y"]
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        places = [f"-storageDataPath={self.folder}/data", f"-httpListenAddr=127.0.0.1:{self.port}"]
        self._run([self._program, *places, "-search.latencyOffset=1ms", *self._flags], lambda: self.get("/health"))

    def new_url(self):
        """Its series are apart from those of every other such address."""
        return f"{self.url}?extra_label=test={secrets.token_hex(4)}"

    def get(self, path, **params):
        with _DIRECT.open(f"{self.url}{path}?{urlencode(params)}", timeout=60) as reply:
            return reply.read()

    def flush(self):
        """Makes what it has taken visible at once."""
        self.get("/internal/force_flush")

    def query(self, promql, **params):
        return json.loads(self.get("/api/v1/query", query=promql, nocache=1, **params))["data"]["result"]


class PostgreSQL(_Engine):
    """With `is_durable` it syncs as in production; a killed process loses nothing either way."""

    def __init__(self, *, is_durable=False):
        places = (Path(root, "usr/lib/postgresql") for root in (f"{sys.prefix}/debian", "/"))
        self._bin = Path(
            require_program(*(str(path) for place in places for path in place.glob("*/bin/postgres")), "postgres")
        ).parent
        super().__init__()
        self._is_durable, self._owner = is_durable, {}
        if os.geteuid() == 0:  # it refuses to run as root
            self._owner = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            os.chown(self.folder, _NOBODY, _NOBODY)
        self.url = f"postgresql://xpulse:s3cret@127.0.0.1:{self.port}/postgres"
        (self.folder / "password").write_text("s3cret")
        how = ["-D", "data", "-U", "xpulse", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([self._bin / "initdb", *how], cwd=self.folder, check=True, capture_output=True, **self._owner)

    def start(self):
        (self.folder / "data" / "postmaster.pid").unlink(missing_ok=True)
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"fsync={self._is_durable}", "jit=off"]
        settings += ["shared_memory_type=mmap", "dynamic_shared_memory_type=mmap"]
        command = [self._bin / "postgres", "-D", "data", "-p", str(self.port), *(f"--{one}" for one in settings)]
        self._run(command, lambda: self.rows("SELECT 1"), **self._owner)

    def new_url(self):
        """A schema of its own, which is quicker to make than a database."""
        self.rows(f"CREATE SCHEMA {(name := f'test_{secrets.token_hex(4)}')}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def rows(self, query, url=None):
        with psycopg.connect(url or self.url, autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []


def _is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="session")
def victoria():
    with VictoriaMetrics() as engine:
        yield engine


@pytest.fixture(scope="session")
def postgres():
    with PostgreSQL() as engine:
        yield engine


def pytest_addoption(parser):
    parser.addoption("--on-engines", action="store_true", help="start every server on VictoriaMetrics and PostgreSQL")


@pytest.fixture(autouse=True, scope="session")
def _every_server_on_engines(request):
    if not request.config.getoption("--on-engines"):
        yield
        return
    engines, start = [request.getfixturevalue(name) for name in ("victoria", "postgres")], Service.__init__

    def on_engines(service, *arguments, env=None, **options):
        folder = Path(arguments[arguments.index("--data") + 1]) if "--data" in arguments else None
        if (
            folder
            and "--records" not in arguments
            and not any(map(Path.exists, (folder / "engines.json", folder / "records.db")))
        ):
            names = ("XPULSE_STORAGE_SAMPLES", "XPULSE_STORAGE_RECORDS")
            env = {**(env or {}), **{name: engine.new_url() for name, engine in zip(names, engines, strict=True)}}
        start(service, *arguments, env=env, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Service, "__init__", on_engines)
        yield
