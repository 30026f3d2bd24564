"""What happens just within a limit of the server, and just past it."""

import asyncio
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from types import SimpleNamespace

import pytest
from starlette.requests import Request

from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.server.features import alerts
from xpulse.server.profiles import archives
from xpulse.server.replies import HeldBodies, Refusal
from xpulse.server.why.turns import MOST_IN_LINE, Turns


def run_apart(coroutine):
    """Once the browser has started, Playwright's loop runs on this thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def request_of(*chunks):
    events = iter([*({"body": chunk, "more_body": True} for chunk in chunks), {}])

    async def receive():
        return {"type": "http.request", **next(events)}

    return Request({"type": "http", "headers": []}, receive)


def test_bodies_that_wait_share_their_room_and_give_it_back():
    bodies = HeldBodies(10)

    async def read(*chunks):
        async with bodies.read(request_of(*chunks), 10) as body:
            return body

    async def crowd():
        async with bodies.read(request_of(b"abc", b"def"), 10) as first:
            with pytest.raises(Refusal, match="Too much work") as refused:
                await read(b"123", b"45")
            assert (first, refused.value.status, await read(b"1234")) == (b"abcdef", 429, b"1234")
        with pytest.raises(Refusal, match="larger than"):
            await read(b"123456", b"78901")
        assert await read(b"1234567890") == b"1234567890"

    run_apart(crowd())


def test_silences_that_have_ended_leave_room_for_new_ones(monkeypatch):
    monkeypatch.setattr(alerts, "_MOST_SILENCES", 1)
    old, kept = SimpleNamespace(until_ms=now_ms() + 60_000), []
    service = SimpleNamespace(book=SimpleNamespace(silences={"old": old}), keep_silence=kept.append)
    silence = next(route.endpoint for route in alerts._page_routes(service).routes if route.name == "silence")
    with pytest.raises(XpulseError, match="already 1 silences"):
        run_apart(silence(request_of(b'{"minutes": 5}')))
    old.until_ms = now_ms() - 1
    run_apart(silence(request_of(b'{"minutes": 5}')))
    assert len(kept) == 1


def test_silences_that_come_together_do_not_share_the_last_place(monkeypatch):
    monkeypatch.setattr(alerts, "_MOST_SILENCES", 2)
    book = SimpleNamespace(silences={})

    def keep(made):
        time.sleep(0.02)  # as a disk would
        book.silences = {**book.silences, made.id: made}

    routes = alerts._page_routes(SimpleNamespace(book=book, keep_silence=keep)).routes
    silence = next(route.endpoint for route in routes if route.name == "silence")

    async def crowd():
        return await asyncio.gather(*(silence(request_of(b'{"minutes": 5}')) for _ in range(5)), return_exceptions=True)

    assert sum(isinstance(one, XpulseError) for one in run_apart(crowd())) == 3
    assert len(book.silences) == 2


def test_an_archive_of_too_many_members_is_told_that_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_MAX_MEMBERS", 3)

    def lay_out(count):
        with zipfile.ZipFile(tmp_path / "stored", "w") as archive:
            for number in range(count):
                archive.writestr(f"{number}.txt", "")
        return archives.lay_out(tmp_path / "stored", f"{count}.zip", tmp_path)

    assert lay_out(3).is_dir()
    with pytest.raises(XpulseError, match="more than 3 files and folders"):
        lay_out(4)


def test_a_verdict_past_the_line_is_refused_at_once_and_those_in_it_get_their_turn():
    turns = Turns()

    def ask():
        with turns.take():
            return "judged"

    with ThreadPoolExecutor(MOST_IN_LINE) as threads, turns.take():
        asked = [threads.submit(ask) for _ in range(MOST_IN_LINE)]
        asked.remove(refused := next(as_completed(asked)))
    assert refused.exception().status == 503
    assert [one.result() for one in asked] == ["judged"] * (MOST_IN_LINE - 1)
