"""`xpulse server`: takes agents' reports and serves the pages."""

from xpulse.cli import engine_options, options, serving
from xpulse.cli.language import say
from xpulse.formats.data_folder import data_folder
from xpulse.formats.settings_file import load_settings


def command(
    host: serving.Host = None,
    port: options.Port = None,
    data: options.Data = None,
    config: options.Config = None,
    lang: options.Lang = None,
    samples: engine_options.Samples = None,
    samples_read: engine_options.SamplesRead = None,
    records: engine_options.Records = None,
    artefacts: engine_options.Artefacts = None,
) -> None:
    serving.collect_garbage_seldom()
    from xpulse.server.guard import is_loopback
    from xpulse.server.running import open_server

    serving.share_language()
    settings = serving.with_server_flags(load_settings(config), host, port)
    settings = engine_options.with_engine_flags(settings, samples, samples_read, records, artefacts)
    folder = data_folder(data)
    with open_server(settings, folder) as server:
        server.stop_on_signals()
        serving.announce(
            say("server.started.server", folder=str(folder)),
            server.login_url,
            say("server.started.join"),
            f"  XPULSE_TOKEN={server.hub.tokens.report} xpulse agent --server {server.hub.public_url}",
            *(
                [say("server.started.loopback")]
                if is_loopback(settings.server.host) and not settings.server.public_url
                else []
            ),
        )
        server.serve()
