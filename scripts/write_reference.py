"""Writes docs/reference.md from the code's declarations; with `-`, prints it."""

import json
import sys
from pathlib import Path

from xpulse.alerts.phrases import words_for
from xpulse.cli.main import COMMANDS
from xpulse.diagnosis import causes
from xpulse.formats.json_text import plain
from xpulse.model import catalogue
from xpulse.model.metrics import METRICS
from xpulse.model.prometheus import family_of
from xpulse.settings import Settings
from xpulse.settings.alert_rules import DEFAULT_RULES
from xpulse.settings.alerts import Rule

INTRODUCTION = """# Reference

`make docs` writes this page from the code.

`--json` prints one JSON object on standard output and nothing else. An unknown value is `null`, and a NaN or infinite
one is the string `"nan"`, `"inf"` or `"-inf"`. The exit status is 0 for done, 1 when `log` or `why` gives a bad
verdict, and 2 for could not do it. `--lang en|zh` sets the language, which otherwise follows the locale.
"""
SETTINGS = """\
Every setting is optional. A flag wins over a variable `XPULSE_SECTION_NAME`, which wins over the TOML file: `--config`,
`XPULSE_CONFIG`, or `xpulse.toml` in the user's configuration folder (`~/.config/xpulse` on Linux). In a variable, a
list is separated by commas. `XPULSE_DATA` stands for `--data`, and `XPULSE_TOKEN` is the token.
"""
RULES = "[Alerts](alerts.md) explains the fields, and how to change them.\n"
CAUSES = "The `cause` of [`xpulse why`](why.md), and each kind of evidence that can name it.\n"


def english(key):
    if not catalogue.has(key):
        sys.exit(f"The catalogue lacks {key}.")
    return catalogue.entries(key.partition(".")[0])[key.partition(".")[2]]["en"]


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def setting_rows():
    for section, values in plain(Settings()).items():
        for name, default in values.items():
            shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default, ensure_ascii=False)}`"
            yield f"`{section}.{name}`", shown, english(f"settings_{section}.{name}")


def metric_rows():
    for name, metric in METRICS.items():
        yield f"`{name}`", metric.kind, english(f"metrics.{name}"), metric.unit, f"`{family_of(metric).name}`"


def rule_rows():
    blank = plain(Rule())
    for name, rule in DEFAULT_RULES.items():
        words = words_for(name, rule, rule.metric[0] if rule.metric else "")
        about = catalogue.text(f"alert_rules.{name}.about", "en", **words, limit=rule.limit)
        fields = (f"`{field} = {json.dumps(value)}`" for field, value in plain(rule).items() if value != blank[field])
        yield f"`{name}`", about, ", ".join(fields)


def cause_rows():
    signs = {}
    for file in causes.all_files():
        for cause in causes.named_by(file):
            signs.setdefault(cause, []).append(file.__doc__.splitlines()[0])
    return [(f"`{cause}`", "<br>".join(signs[cause])) for cause in sorted(signs)]


def page():
    commands = table(["Command", "Does"], [(f"`{name}`", english(f"commands.{name}")) for name in COMMANDS])
    settings = table(["Setting", "Default", "Meaning"], setting_rows())
    metrics = table(["Metric", "Of", "Meaning", "Unit", "In `/metrics`"], metric_rows())
    rules = table(["Rule", "Fires when", "Defaults"], rule_rows())
    return "\n".join(
        [
            *(INTRODUCTION, "## Commands\n", commands, "## Settings\n", SETTINGS, settings, "## Metrics\n", metrics),
            *("## Rules\n", RULES, rules, "## Causes\n", CAUSES, table(["Cause", "Shown when"], cause_rows())),
        ]
    )


if sys.argv[1:] == ["-"]:
    sys.stdout.buffer.write(page().encode())
else:
    (Path(__file__).parents[1] / "docs" / "reference.md").write_text(page(), encoding="utf-8")
