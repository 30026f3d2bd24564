"""`xpulse migrate`: moves a data folder's history to VictoriaMetrics and PostgreSQL."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from xpulse.cli import engine_options, options
from xpulse.cli.language import say
from xpulse.cli.output import print_json
from xpulse.formats.data_folder import data_folder, locked
from xpulse.formats.settings_file import load_settings


def command(
    records: engine_options.Records = None,
    samples: engine_options.Samples = None,
    samples_read: engine_options.SamplesRead = None,
    artefacts: engine_options.Artefacts = None,
    data: options.Data = None,
    config: options.Config = None,
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    from xpulse.store.migration import KEPT, migrate
    from xpulse.store.onlooker import require_store

    settings = engine_options.with_engine_flags(load_settings(config), samples, samples_read, records, artefacts)
    require_store(folder := data_folder(data))
    with locked(folder), _progress() as report:
        repairs = migrate(folder, settings.storage, report)
    for repair in repairs:
        print(f"xpulse: {say(repair.key, **repair.params)}", file=sys.stderr)
    if as_json:
        print_json({"kept": folder / KEPT})
    else:
        print(say("store.migration.done", kept=str(folder / KEPT)))


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal, and otherwise a line for each tenth."""
    from rich import progress as bars
    from rich.console import Console

    tasks: dict[str, bars.TaskID] = {}
    columns = ("{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as shown:

        def report(stage: str, done: int, total: int) -> None:
            title = say(f"store.migration.{stage}")
            if stage not in tasks:
                tasks[stage] = shown.add_task(title)
            shown.update(tasks[stage], completed=done, total=total)
            if shown.disable and (done in (0, total) or 10 * done // total > 10 * (done - 1) // total):
                print(f"{title}: {done}/{total}", file=sys.stderr, flush=True)

        yield report
