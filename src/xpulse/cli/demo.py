"""`xpulse demo`: the real server, fed by a simulated fleet."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from xpulse.cli import options, serving
from xpulse.cli.language import say
from xpulse.settings import Settings

Nodes = Annotated[int | None, typer.Option("--nodes", min=1, max=1000, metavar="N", help=say("demo.option.nodes"))]


def command(
    port: options.Port = None, host: serving.Host = None, nodes: Nodes = None, lang: options.Lang = None
) -> None:
    serving.collect_garbage_seldom()
    from xpulse.agent.connection import ServerAddress
    from xpulse.server.running import open_server
    from xpulse.simulation.fleet import DEMO_NODES
    from xpulse.simulation.running import Order, simulated_fleet

    serving.share_language()
    # The user's settings are not read: made-up trouble must not reach their chat or their archive.
    settings = serving.with_server_flags(Settings(), host, port)
    with (
        tempfile.TemporaryDirectory(prefix="xpulse-demo-", ignore_cleanup_errors=True) as folder,
        open_server(settings, Path(folder), is_simulated=True) as server,
    ):
        server.stop_on_signals()
        server.hub.is_ready = False
        order = Order(nodes or DEMO_NODES, folder, ServerAddress(server.url, server.hub.tokens.operator))

        def on_ready() -> None:
            server.hub.is_ready = True
            serving.announce(say("demo.started", nodes=order.nodes), server.login_url)

        with simulated_fleet(order, on_ready):
            server.serve()
