"""`xpulse backup`: copies a data folder, even while its server runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from xpulse.cli import options
from xpulse.cli.language import say
from xpulse.cli.output import print_json
from xpulse.formats.data_folder import data_folder


def command(
    target: Annotated[Path, typer.Argument(metavar="NEW_DIR", help=say("transfer.option.target"))],
    data: options.Data = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    from xpulse.store.backup import back_up
    from xpulse.store.engines import Addresses
    from xpulse.store.onlooker import require_store

    require_store(folder := data_folder(data))
    files, size = back_up(folder, target.expanduser())
    if (addresses := Addresses.of(folder)).samples or addresses.records or addresses.artefacts:
        print(f"xpulse: {say('transfer.engines_left_out')}", file=sys.stderr)
    if as_json:
        print_json({"path": target.expanduser().absolute(), "files": files, "bytes": size})
    else:
        print(say("transfer.backed_up", files=files, mib=size / 2**20, path=str(target)))
