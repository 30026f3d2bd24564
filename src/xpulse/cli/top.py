"""`xpulse top`: the cards live in the terminal."""

import sys
from typing import Annotated

import typer

from xpulse.cli.cards.options import known_cards_in, node_name
from xpulse.cli.language import say
from xpulse.cli.options import Config, Lang
from xpulse.cli.snapshot import KnownCards
from xpulse.formats.settings_file import load_settings
from xpulse.model.errors import XpulseError
from xpulse.sources.collector import Collector

SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S = 0.2, 3600


def command(
    interval: Annotated[float, typer.Option("--interval", metavar="SECONDS", help=say("cards.option.interval"))] = 2.0,
    server: Annotated[str | None, typer.Option("--server", metavar="URL", help=say("fleet.top.option"))] = None,
    data: KnownCards = None,
    config: Config = None,
    lang: Lang = None,
) -> None:
    if not SHORTEST_INTERVAL_S <= interval <= LONGEST_INTERVAL_S:
        raise XpulseError("cards.bad_interval", least=SHORTEST_INTERVAL_S, most=LONGEST_INTERVAL_S, given=str(interval))
    if server is not None:
        from xpulse.cli.fleet.running import show_fleet

        raise typer.Exit(show_fleet(server, interval))
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise XpulseError("cards.needs_terminal")
    settings = load_settings(config)
    with Collector(settings.sources, known_cards_in(data), read_only=True) as collector:
        collector.begin("live")
        from xpulse.cli.cards.live import Top  # Textual loads while the drivers start

        screen = Top(collector.read, node_name(settings), interval)
        try:
            screen.run(mouse=False)  # so that the terminal still selects and copies text
        finally:
            screen.stop_reading()
    raise typer.Exit(2 if screen.return_code else 0)
