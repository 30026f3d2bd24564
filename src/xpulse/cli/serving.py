"""What the commands that serve or report have in common."""

import gc
import os
import socket
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from xpulse.cli import language
from xpulse.cli.language import say
from xpulse.settings import Settings

Host = Annotated[str | None, typer.Option("--host", metavar="ADDRESS", help=say("server.option.host"))]
Logs = Annotated[list[str] | None, typer.Option("--log", metavar="GLOB", help=say("agent.option.log"))]
Continuous = Annotated[bool, typer.Option("--continuous", help=say("agent.option.continuous"))]


def share_language() -> None:
    """With the threads and children that log."""
    os.environ["XPULSE_LANG"] = language.current()


def collect_garbage_seldom() -> None:
    """Before a server's imports. By default the collector walks every object again and again, and stalls reports."""
    gc.set_threshold(50_000, 20, 100)


def with_server_flags(settings: Settings, host: str | None, port: int | None) -> Settings:
    server = settings.server
    return replace(
        settings, server=replace(server, host=host or server.host, port=server.port if port is None else port)
    )


def with_agent_flags(settings: Settings, node: str | None, logs: list[str] | None, continuous: bool) -> Settings:
    from xpulse.agent.identity import node_name

    patterns = (str(Path(pattern).expanduser().absolute()) for pattern in logs or ())
    return replace(
        settings,
        agent=replace(settings.agent, node=node_name(node or settings.agent.node)),
        logs=replace(settings.logs, follow=(*settings.logs.follow, *patterns)),
        profiling=replace(settings.profiling, continuous=continuous or settings.profiling.continuous),
    )


def announce(headline: str, login_url: str, *more: str) -> None:
    lines = [headline, "", say("server.started.open"), f"  {login_url}"]
    if "SSH_CONNECTION" in os.environ and login_url.startswith("http://127."):
        place = login_url.split("/")[2]
        lines += [say("server.started.tunnel"), f"  ssh -L {place.partition(':')[2]}:{place} {socket.gethostname()}"]
    print(*lines, *more, "", say("server.started.stop"), sep="\n", flush=True)
