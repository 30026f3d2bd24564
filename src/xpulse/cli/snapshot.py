"""`xpulse snapshot`: every card once. With no option but `--json`, main.py does without this file."""

from pathlib import Path
from typing import Annotated

import typer

from xpulse.cli.cards.snapshot import show
from xpulse.cli.language import say
from xpulse.cli.options import Config, Json, Lang, Node

KnownCards = Annotated[Path | None, typer.Option("--data", metavar="DIR", help=say("cards.option.data"))]


def command(
    saved: Annotated[Path | None, typer.Option("--from", metavar="FILE", help=say("cards.option.from"))] = None,
    details: Annotated[bool, typer.Option("--details", help=say("cards.option.details"))] = False,
    node: Node = None,
    as_json: Json = False,
    data: KnownCards = None,
    config: Config = None,
    lang: Lang = None,
) -> None:
    show(saved, node, data, config, details=details, as_json=as_json)
