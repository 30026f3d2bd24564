"""The flags that name storage engines."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from xpulse.cli.language import say
from xpulse.settings import Settings

Samples = Annotated[str | None, typer.Option("--samples", metavar="URL", help=say("store.option.samples"))]
SamplesRead = Annotated[str | None, typer.Option("--samples-read", metavar="URL", help=say("store.option.read"))]
Records = Annotated[str | None, typer.Option("--records", metavar="URL", help=say("store.option.records"))]
Artefacts = Annotated[Path | None, typer.Option("--artefacts", metavar="DIR", help=say("store.option.artefacts"))]


def with_engine_flags(
    settings: Settings, samples: str | None, samples_read: str | None, records: str | None, artefacts: Path | None
) -> Settings:
    storage = settings.storage
    storage = replace(
        storage,
        samples=samples or storage.samples,
        samples_read=samples_read or storage.samples_read,
        records=records or storage.records,
        artefacts=str(artefacts or storage.artefacts),
    )
    return replace(settings, storage=storage)
