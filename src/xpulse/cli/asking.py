"""What `why` and `bundle` ask a server about."""

from dataclasses import dataclass
from typing import Annotated

import typer

from xpulse.cli.language import say
from xpulse.model.errors import XpulseError

Job = Annotated[str | None, typer.Option("--job", metavar="ID", help=say("why.option.job"))]
Node = Annotated[str | None, typer.Option("--node", metavar="NAME", help=say("why.option.node"))]
Start = Annotated[str | None, typer.Option("--start", metavar="TIME", help=say("why.option.start"))]
End = Annotated[str | None, typer.Option("--end", metavar="TIME", help=say("why.option.end"))]
Server = Annotated[str | None, typer.Option("--server", metavar="URL", help=say("why.option.server"))]
_PATIENCE_S = 300


@dataclass(frozen=True)
class Question:
    """As typed."""

    job: str | None
    node: str | None
    start: str | None
    end: str | None
    server: str | None

    def ask(self, path: str, **more: str) -> bytes:
        from xpulse.cli.moments import moment
        from xpulse.cli.server_address import server_address
        from xpulse.client.reading import fetch
        from xpulse.settings.token import token_from_environment

        server = self.server or "127.0.0.1:8050"
        url = server_address(server).url
        times = {name: moment(text) for name, text in (("start", self.start), ("end", self.end)) if text}
        if len(times) == 2 and times["start"] >= times["end"]:
            raise XpulseError("transfer.backwards")
        params = {"job": self.job or "", "node": self.node or "", **times, **more}
        return fetch(url, token_from_environment(), path, params, _PATIENCE_S)
