"""The entry point. It loads only the command that was asked for, and turns errors into a message and exit status 2."""

import errno
import gc
import importlib
import keyword
import logging
import os
import sys
from typing import NoReturn

from xpulse import __version__
from xpulse.cli import language
from xpulse.cli.language import say
from xpulse.model.errors import XpulseError

# Each is a module of this folder with a function `command`, or a dict `SUBCOMMANDS` of such functions. Its summary is
# the catalogue's `commands.NAME`, and a subcommand's `commands.NAME_SUBCOMMAND`.
COMMANDS = (
    *("up", "demo", "snapshot", "top", "check"),
    *("log", "run", "trace", "profile", "faults", "collectives", "why", "bundle"),
    *("server", "agent", "alerts", "token", "service", "export", "import", "backup", "migrate"),
)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # an ASCII terminal should garble a word, not lose the answer
    logging.basicConfig(format="xpulse: %(message)s")
    try:
        _dispatch(language.take_from(sys.argv[1:]))
    except XpulseError as error:
        print(f"xpulse: {error.message.render(language.current())}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would try its buffer again
        where = str(error.filename or "stdout")
        print(f"xpulse: {say('files.unwritable', path=where, reason=error.strerror)}", file=sys.stderr)
        sys.exit(2)
    except MemoryError as error:
        error.__traceback__ = None  # whose frames hold what filled the memory
        print(f"xpulse: {say('files.out_of_memory')}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h", "help"):
        print(_overview())
    elif name in ("--version", "-V"):
        print(f"xpulse {__version__}")
    elif name in COMMANDS:
        _run(name, arguments[1:])
    else:
        raise XpulseError("commands.unknown", name=name, known=COMMANDS)


def _overview() -> str:
    rows = "\n".join(f"  {name:<13}{say(f'commands.{name}')}" for name in COMMANDS)
    return f"{say('commands.about')}\n\n{say('commands.usage')}\n\n{rows}\n\n{say('commands.more')}"


def _plain_snapshot(*, as_json: bool) -> NoReturn:
    """People and scripts repeat this. Loading Typer, and then unloading every module, would be a fifth of its time."""
    from xpulse.cli.cards.snapshot import show

    show(as_json=as_json)
    sys.stdout.flush()
    os._exit(0)


def _run(name: str, arguments: list[str]) -> None:
    gc.disable()  # imports leave next to no garbage, and a short command would notice the search for it
    if name == "snapshot" and not any(word.startswith(("--from", "--help", "-h")) for word in arguments):
        from xpulse.sources.drivers.process import start_early

        start_early()
        if arguments in ([], ["--json"]):
            _plain_snapshot(as_json=bool(arguments))

    import typer

    from xpulse.cli import options

    def group(lang: options.Lang = None) -> None:
        pass

    if name != "run":  # whose job would inherit it
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a spinning thread on every core
    module = importlib.import_module(f"xpulse.cli.{name}{'_' * keyword.iskeyword(name)}")
    context = {"help_option_names": ["-h", "--help"], **getattr(module, "CONTEXT_SETTINGS", {})}
    summary = say(f"commands.{name}")
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    if hasattr(module, "SUBCOMMANDS"):
        app.callback(help=summary, context_settings=context)(group)
        for part, function in module.SUBCOMMANDS.items():
            app.command(part, help=say(f"commands.{name}_{part}"))(function)
    else:
        app.command(help=summary, context_settings=context)(module.command)
    gc.freeze()
    gc.enable()
    app(arguments, prog_name=f"xpulse {name}")
