"""`xpulse trace`: advice and flame graphs from a profiler trace."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from xpulse.cli import language, options
from xpulse.cli.language import say
from xpulse.cli.output import print_json, protect, write_file
from xpulse.cli.progress import reading_bar
from xpulse.formats.json_text import dumps
from xpulse.model.errors import XpulseError
from xpulse.traces.analysis import analyse_all
from xpulse.traces.comparison import compare
from xpulse.traces.flame import MODES
from xpulse.traces.reading.files import trace_files
from xpulse.traces.report import Report
from xpulse.traces.speedscope import speedscope as speedscope_file

Source = Annotated[Path, typer.Argument(metavar="FILE_OR_DIR", help=say("trace.option.path"), readable=False)]
Against = Annotated[Path | None, typer.Option("--against", metavar="OTHER", help=say("trace.option.against"))]
Folded = Annotated[Path | None, typer.Option("--folded", metavar="OUT", help=say("trace.option.folded"))]
Graph = Annotated[str | None, typer.Option("--graph", metavar="MODE", help=say("trace.option.graph"))]
Speedscope = Annotated[Path | None, typer.Option("--speedscope", metavar="OUT", help=say("trace.option.speedscope"))]


def command(
    path: Source,
    against: Against = None,
    html: options.Html = None,
    folded: Folded = None,
    graph: Graph = None,
    speedscope: Speedscope = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    mode = next((known for known in MODES if known == graph), None)
    if graph is not None and mode is None:
        raise XpulseError("trace.error.bad_graph", mode=graph, known=MODES)
    outputs = [output for output in (html, folded, speedscope) if output]
    protect([path, against], outputs)
    reports = _read(path)
    report = reports[0]
    comparison = compare(report, _read(against)[0]) if against else None

    if folded:
        write_file(folded, report.folded(mode))
    if speedscope:
        write_file(speedscope, dumps(speedscope_file(report)))
    if html:
        from xpulse.web.trace_report import render_html

        write_file(html, render_html(reports, title=report.label, language=language.current(), comparison=comparison))
    if as_json:
        print_json({**report.to_json(language.current()), "against": comparison and comparison.to_json()})
    else:
        from xpulse.cli.trace_report import print_reports

        print_reports([report], comparison)
        if not html:
            print(say("trace.terminal.see_html"), file=sys.stderr)
    for output in outputs:
        print(say("trace.terminal.wrote", path=str(output)), file=sys.stderr)


def _read(path: Path) -> list[Report]:
    with reading_bar(trace_files(path)) as progress:
        return analyse_all(path, progress=progress)
