"""`xpulse log`: whether a training run is healthy, why not, and what to change."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from xpulse.cli import language, options
from xpulse.cli.language import say
from xpulse.cli.output import print_json, protect, write_file
from xpulse.cli.progress import reading_bar
from xpulse.model.errors import XpulseError

Paths = Annotated[list[str], typer.Argument(metavar="FILE...", help=say("log.option.paths"))]
Expect = Annotated[list[str] | None, typer.Option("--expect", metavar="NAME=N,...", help=say("log.option.expect"))]
Against = Annotated[str | None, typer.Option("--against", metavar="RUN", help=say("log.option.against"))]
Follow = Annotated[bool, typer.Option("--follow", "-f", help=say("log.option.follow"))]


def command(
    paths: Paths,
    expect: Expect = None,
    against: Against = None,
    follow: Follow = False,
    html: options.Html = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    from xpulse.training.checks.setup import parse_expectations
    from xpulse.training.files import read_paths
    from xpulse.training.report import judge

    wanted = parse_expectations(",".join(expect or ()))
    protect([*paths, against], [html])
    if against == "-" and "-" in paths:
        raise XpulseError("log.error.stdin_twice")
    baseline = read_paths([against]) if against else None
    if follow:
        from xpulse.cli.log_report.following import follow_paths

        run = follow_paths(paths, wanted)
    else:
        with reading_bar(paths) as progress:
            run = read_paths(paths, progress)
    protect([*run.files, *run.left_out], [html])  # those found in a folder
    report = judge(run, wanted, baseline)

    if html:
        from xpulse.web.log_report import render_html

        write_file(html, render_html(report, title=Path(paths[0]).name or paths[0], language=language.current()))
    if as_json:
        print_json(report.to_json(language.current()))
    else:
        from xpulse.cli.log_report import print_report

        print_report(report)
    if html:
        print(say("log.terminal.wrote", path=str(html)), file=sys.stderr)
    raise typer.Exit(int(report.verdict in ("sick", "failed")))
