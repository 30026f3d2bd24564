"""`xpulse up`: a server and this machine's agent."""

from dataclasses import replace

from xpulse.cli import options, serving
from xpulse.cli.language import say
from xpulse.formats.data_folder import data_folder
from xpulse.formats.settings_file import load_settings


def command(
    port: options.Port = None,
    host: serving.Host = None,
    data: options.Data = None,
    node: options.Node = None,
    log: serving.Logs = None,
    continuous: serving.Continuous = False,
    config: options.Config = None,
    lang: options.Lang = None,
) -> None:
    serving.collect_garbage_seldom()
    from xpulse.agent.connection import ServerAddress
    from xpulse.agent.loop import Assignment
    from xpulse.agent.supervised import supervised_agent
    from xpulse.server.running import open_server

    serving.share_language()
    settings = serving.with_server_flags(load_settings(config), host, port)
    settings = serving.with_agent_flags(settings, node, log, continuous)
    if settings.profiling.allow is None:  # whoever holds the token started this on their own machine
        settings = replace(settings, profiling=replace(settings.profiling, allow=True))
    folder = data_folder(data)
    with open_server(settings, folder) as server:
        server.stop_on_signals()
        address = ServerAddress(server.url, server.hub.tokens.own_agent, own_certificate=settings.server.tls_cert)
        assignment = Assignment(settings, str(folder), address)
        serving.announce(say("server.started.up", node=settings.agent.node, folder=str(folder)), server.login_url)
        with supervised_agent(assignment, server.hub.problems):
            server.serve()
