"""`xpulse agent`: reports this machine to a server."""

from typing import Annotated

import typer

from xpulse.cli import options, serving
from xpulse.cli.language import say
from xpulse.formats.data_folder import data_folder
from xpulse.formats.settings_file import load_settings
from xpulse.model.errors import XpulseError
from xpulse.settings.token import token_from_environment


def command(
    server: Annotated[str, typer.Option("--server", metavar="URL", help=say("agent.option.server"))],
    node: options.Node = None,
    data: options.Data = None,
    log: serving.Logs = None,
    continuous: serving.Continuous = False,
    config: options.Config = None,
    lang: options.Lang = None,
) -> None:
    from xpulse.agent.loop import Assignment, run_agent, stop_on_signals
    from xpulse.cli.server_address import server_address

    serving.share_language()
    settings = serving.with_agent_flags(load_settings(config), node, log, continuous)
    token = token_from_environment()
    address = server_address(server, token or "")
    if not token:
        raise XpulseError("agent.no_token")
    stop = stop_on_signals()
    agent = settings.agent
    print(say("agent.started", node=agent.node, url=address.url, interval_s=agent.interval_s), flush=True)
    run_agent(Assignment(settings, str(data_folder(data)), address), stop)
