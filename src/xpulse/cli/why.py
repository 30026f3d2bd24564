"""`xpulse why`: one verdict that names the cause, and the node, card, rank or function to blame."""

import contextlib
import sys
from dataclasses import dataclass
from datetime import timedelta, timezone
from pathlib import Path
from typing import Annotated, Any

import typer

from xpulse.cli import asking, language, options
from xpulse.cli.language import say
from xpulse.cli.output import print_json, write_file
from xpulse.model.errors import XpulseError

Folder = Annotated[Path | None, typer.Argument(metavar="[DIR]", help=say("why.option.folder"), show_default=False)]
Pids = Annotated[str | None, typer.Option("--pid", metavar="P,P", help=say("why.option.pid"))]
Duration = Annotated[float | None, typer.Option("--duration", metavar="S", help=say("why.option.duration"))]


@dataclass(frozen=True)
class _Reply:
    answer: dict[str, Any]
    report: dict[str, Any]


def command(
    folder: Folder = None,
    pid: Pids = None,
    duration: Duration = None,
    job: asking.Job = None,
    node: asking.Node = None,
    start: asking.Start = None,
    end: asking.End = None,
    server: asking.Server = None,
    html: options.Html = None,
    as_json: options.Json = False,
    config: options.Config = None,
    lang: options.Lang = None,
) -> None:
    question = asking.Question(job, node, start, end, server)
    _check(folder, pid, duration, question, html)
    if folder is None and pid is None:
        from xpulse.client.reading import decoded

        reply = decoded(server or "", question.ask("/ui/why", lang=language.current()), _Reply)
    else:
        reply = _judge(folder, pid or "", duration, config, has_page=html is not None)

    if html:
        from xpulse.web.why_report import render_html

        write_file(html, render_html(reply.report, language=language.current()))
    if as_json:
        print_json(reply.answer)
    else:
        from xpulse.cli.why_report import print_verdict

        print_verdict(reply.answer, timezone(timedelta(minutes=reply.report["offset_minutes"])))
    if html:
        print(say("log.terminal.wrote", path=str(html)), file=sys.stderr)
    raise typer.Exit(int(reply.answer["verdict"] in ("sick", "failed")))


def _judge(folder: Path | None, pids: str, duration_s: float | None, config: Path | None, *, has_page: bool) -> _Reply:
    from xpulse.diagnosis.engine import diagnose
    from xpulse.web.why_report import offset_minutes, page_data

    if folder is not None:
        from xpulse.diagnosis.folder import read_folder

        evidence = read_folder(folder)
    else:
        from xpulse.capture.options import parse_pids
        from xpulse.cli.cards.options import node_name
        from xpulse.diagnosis.live.watching import watch
        from xpulse.formats.settings_file import load_settings

        settings = load_settings(config)
        evidence = watch(parse_pids(pids), node_name(settings), settings, duration_s)
    verdict = diagnose(evidence)
    report = page_data(verdict, evidence) if has_page else {"offset_minutes": offset_minutes(evidence, verdict.time_ms)}
    return _Reply(verdict.to_json(language.current()), report)


def _check(
    folder: Path | None, pids: str | None, duration_s: float | None, question: asking.Question, html: Path | None
) -> None:
    if sum(one is not None for one in (folder, pids, question.job, question.node)) != 1:
        raise XpulseError("why.error.one_way_in")
    if (folder or pids) and (question.start or question.end or question.server):
        raise XpulseError("why.error.needs_server")
    if duration_s is not None and pids is None:
        raise XpulseError("why.error.needs_pid")
    with contextlib.suppress(OSError):
        is_other_file = html and html.is_file() and html.suffix.lower() not in (".html", ".htm")
        if html and folder and is_other_file and html.resolve().is_relative_to(folder.resolve()):
            raise XpulseError("files.overwrites_input", path=str(html))
