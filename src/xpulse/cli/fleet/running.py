"""Shows a server's fleet: live in a terminal, or once into a pipe."""

import sys
from functools import partial

from rich.console import Console

from xpulse.cli.fleet import screen
from xpulse.cli.server_address import server_address
from xpulse.client.fleet import read_fleet
from xpulse.settings.token import token_from_environment

_PIPE_WIDTH = 200


def show_fleet(server: str, interval_s: float) -> int:
    """The exit status."""
    url = server_address(server).url
    read = partial(read_fleet, url, token_from_environment())
    fleet = read(screen.SHOWN_METRICS[0])
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        console = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)
        console.print(screen.heading(fleet, console.width), end="\n\n")
        console.print(screen.node_table(fleet, screen.node_lines(fleet), console.width))
        return 0
    from xpulse.cli.fleet.live import FleetTop

    top = FleetTop(read, fleet, url, interval_s)
    top.run(mouse=False)  # so that the terminal still selects and copies text
    return 2 if top.return_code else 0
