"""`xpulse profile`: a trace report of a job that is already running."""

import errno
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from xpulse.capture.manifest import Manifest, ProcessCapture
from xpulse.capture.options import CaptureOptions, parse_names, parse_pids
from xpulse.capture.session import capture
from xpulse.capture.targets import as_counted_here
from xpulse.cli import language, options
from xpulse.cli.language import say
from xpulse.cli.output import print_json, write_file
from xpulse.model.errors import XpulseError
from xpulse.traces.flame import MODES, Mode

if TYPE_CHECKING:
    from xpulse.traces.report import Report

_DEFAULT = CaptureOptions()


def _option(flag: str, metavar: str | None = None) -> Any:
    key = flag.removeprefix("--").replace("-", "_")
    explanation = say(f"capture.option.{key}", **vars(_DEFAULT))
    return typer.Option(flag, metavar=metavar, help=explanation, show_default=False)


def command(
    pid: Annotated[list[str] | None, _option("--pid", "P,P")] = None,
    name: Annotated[list[str] | None, _option("--name", "N,N")] = None,
    duration: Annotated[float | None, _option("--duration", "S")] = None,
    steps: Annotated[int | None, _option("--steps", "N")] = None,
    memory: Annotated[bool, _option("--memory")] = False,
    stacks: Annotated[bool, _option("--stacks")] = False,
    all_threads: Annotated[bool, _option("--all-threads")] = False,
    max_events: Annotated[int, _option("--max-events", "N")] = _DEFAULT.max_events,
    wait: Annotated[float, _option("--wait", "S")] = _DEFAULT.wait_s,
    save: Annotated[Path | None, _option("--save", "DIR")] = None,
    html: options.Html = None,
    folded: Annotated[Path | None, typer.Option("--folded", metavar="OUT", help=say("trace.option.folded"))] = None,
    graph: Annotated[str | None, typer.Option("--graph", metavar="MODE", help=say("trace.option.graph"))] = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    if bool(pid) == bool(name):
        raise XpulseError("capture.both_targets" if pid else "capture.no_target")
    if duration is not None and steps is not None:
        raise XpulseError("capture.bad_mode")
    mode = next((known for known in MODES if known == graph), None)
    if graph is not None and mode is None:
        raise XpulseError("trace.error.bad_graph", mode=graph, known=MODES)
    pids, names = parse_pids(",".join(pid)) if pid else (), parse_names(",".join(name)) if name else ()
    wanted = CaptureOptions(
        duration_s=_DEFAULT.duration_s if duration is None else duration,
        steps=steps,
        memory=memory,
        all_threads=all_threads,
        stacks_only=stacks,
        max_events=max_events,
        wait_s=wait,
        shapes=memory and bool(html or save or mode == "operands"),  # nothing else shows them
    ).checked()
    outputs = [output for output in (html, folded) if output]
    for output in outputs:
        _check_writable(output, save)

    with _capture_folder(save) as folder:
        with _spinner("capture.terminal.capturing"):
            manifest = capture(folder, as_counted_here(pids) if pids else (), names, wanted)
        with _spinner("trace.terminal.analysing"):
            from xpulse.traces.captured import reports_of, shown

            results = reports_of(folder)
    reports = [report for _, report in results]
    everything = shown(reports)

    if folded:
        write_file(folded, _folded(reports, mode))
    if html:
        from xpulse.web.trace_report import render_html

        write_file(html, render_html(everything, title=everything[0].label, language=language.current()))
    if as_json:
        print_json(_as_json(manifest, results, everything[0] if len(everything) > len(reports) else None))
    else:
        from xpulse.cli.trace_report import print_reports

        # The job's report stands for its traced ranks; a hung one among them has its own.
        is_summed = len(everything) > len(reports)
        print_reports([everything[0], *(each for each in reports if each.is_sampled)] if is_summed else reports)
        if not html:
            print(say("trace.terminal.see_html"), file=sys.stderr)
    for process in manifest.processes:
        if process.error:
            print(f"xpulse: {process.error.render(language.current())}", file=sys.stderr)
    for output in [*outputs, *([save] if save else [])]:
        print(say("trace.terminal.wrote", path=str(output)), file=sys.stderr)


def _check_writable(output: Path, save: Path | None) -> None:
    """Before the capture, so that the job is not stalled for nothing."""
    if output.is_dir():
        problem = errno.EISDIR
    elif not output.parent.is_dir():
        problem = 0 if output.parent == save else errno.ENOENT
    else:
        problem = 0 if os.access(output if output.exists() else output.parent, os.W_OK) else errno.EACCES
    if problem:
        raise XpulseError("files.unwritable", path=str(output), reason=os.strerror(problem))


@contextmanager
def _capture_folder(save: Path | None) -> Iterator[Path]:
    if save is None:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the folder is removed
        with tempfile.TemporaryDirectory(prefix="xpulse-profile-", ignore_cleanup_errors=True) as folder:
            yield Path(folder)
    elif (save / "manifest.json").exists():  # `xpulse trace DIR` would take two captures for one job
        raise XpulseError("capture.saved_before", path=str(save))
    else:
        yield save


@contextmanager
def _spinner(key: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(say(key)):
        yield


def _folded(reports: Sequence["Report"], mode: Mode | None) -> str:
    if len(reports) == 1:
        return reports[0].folded(mode)
    having = [report for report in reports if mode is None or mode in report.graphs] or reports
    return "".join(report.folded(mode, root=report.label) for report in having)


def _as_json(
    manifest: Manifest, results: Sequence[tuple[ProcessCapture, "Report"]], job: "Report | None"
) -> dict[str, Any]:
    spoken = language.current()
    profiles = [
        {
            "pid": process.pid,
            "name": process.name,
            "route": process.route,
            "duration_s": process.duration_s,
            "stall_s": process.stall_s,
            **report.to_json(spoken),
        }
        for process, report in results
    ]
    errors = [{"pid": each.pid, "error": each.error.render(spoken)} for each in manifest.processes if each.error]
    return {"profiles": profiles, "job": job and job.to_json(spoken), "errors": errors}
