"""`xpulse alerts`: tries the rules on a recording, and the receivers with a test message."""

import sys
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from xpulse.cli import options
from xpulse.cli.language import current, say
from xpulse.cli.output import print_json
from xpulse.formats.settings_file import load_settings
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError

if TYPE_CHECKING:
    from xpulse.alerts.replay import Outcome

_MOST_SHOWN = 50
_STYLES = {"emergency": "bold red", "critical": "red", "warning": "yellow"}


def replay(
    files: Annotated[list[str], typer.Argument(metavar="CSV...", help=say("alerts.option.files"))],
    zone: Annotated[str | None, typer.Option("--zone", metavar="ZONE", help=say("alerts.option.zone"))] = None,
    config: options.Config = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    from xpulse.alerts import replay as replaying
    from xpulse.formats.csv_cells import parse_zone
    from xpulse.formats.readings_csv import CsvReadings

    settings = load_settings(config).alerts
    recordings = [CsvReadings(path, zone=parse_zone(zone) if zone else None) for path in files]
    outcome = replaying.replay(chain.from_iterable(replaying.told_apart(recordings)), settings)
    for warning in chain.from_iterable(one.warnings() for one in recordings):
        print(warning.render(current()), file=sys.stderr)
    for rule in outcome.unmatched:
        print(say("alerts.replay.unmatched", rule=rule), file=sys.stderr)
    if not as_json:
        return _print_outcome(outcome)
    alerts = [alert.to_json(current()) for alert in outcome.alerts]
    print_json({"card_hours": round(outcome.card_hours, 4), "alerts": alerts, "messages": len(outcome.notices)})
    return None


def _print_outcome(outcome: "Outcome") -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from xpulse.alerts.telling import lead_first
    from xpulse.alerts.wording import clock_text, where_of

    console, language = Console(highlight=False), current()
    counts = {"alerts": len(outcome.alerts), "messages": len(outcome.notices), "hours": outcome.card_hours}
    console.print(Text(say("alerts.replay.found" if outcome.alerts else "alerts.replay.none", **counts), "bold"))
    if not outcome.alerts:
        return
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in ("since", "lasted", "severity", "rule", "where", "what"):
        table.add_column(say(f"alerts.column.{name}"), overflow="fold")
    for alert in sorted(lead_first(outcome.alerts)[:_MOST_SHOWN], key=lambda one: one.start_ms):
        seconds = None if alert.end_ms is None else (alert.end_ms - alert.start_ms) / 1000
        table.add_row(
            clock_text(alert.start_ms)[:19],
            say("alerts.replay.to_the_end") if seconds is None else say("alerts.replay.minutes", count=seconds / 60),
            Text(say(f"alerts.severity.{alert.severity}"), _STYLES[alert.severity]),
            Text(alert.rule),
            Text("".join(filter(str.isprintable, where_of([alert]).render(language)))),
            Text(alert.part("title").render(language)),
        )
    console.print(table)
    if len(outcome.alerts) > _MOST_SHOWN:
        console.print(Text(say("alerts.replay.more", count=len(outcome.alerts) - _MOST_SHOWN)))


def test(
    names: Annotated[list[str] | None, typer.Argument(metavar="[RECEIVER]...", help=say("alerts.option.names"))] = None,
    config: options.Config = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    from xpulse.alerts.delivery.channels import open_channels
    from xpulse.alerts.delivery.letter import Undelivered
    from xpulse.alerts.wording import own_letter
    from xpulse.cli.serving import share_language

    share_language()
    settings = load_settings(config)
    known = list(settings.alerts.receivers)
    if not known:
        raise XpulseError("alerts.no_receivers")
    if unknown := [name for name in names or () if name not in known]:
        raise XpulseError("alerts.no_receiver", name=unknown[0], known=known)
    link = settings.server.public_url and f"{settings.server.public_url.rstrip('/')}/alerts"
    results = []
    for channel in (one for one in open_channels(settings.alerts) if not names or one.name in names):
        try:
            channel.send(own_letter("test", link, now_ms(), channel.language))
            error = None
        except Undelivered as failure:
            error = "".join(filter(str.isprintable, failure.reason.render(current())))
        results.append({"receiver": channel.name, "kind": channel.kind, "sent": not error, "error": error})
        if not as_json and not error:
            print(say("alerts.test.sent", name=channel.name, kind=channel.kind), flush=True)
    if as_json:
        print_json({"receivers": results})
    if failed := [f"{one['receiver']}: {one['error']}" for one in results if one["error"]]:
        raise XpulseError("alerts.test.failed", failures="\n  ".join(failed))


SUBCOMMANDS = {"replay": replay, "test": test}
