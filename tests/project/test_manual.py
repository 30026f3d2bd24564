"""The manual's links lead somewhere, and its commands and flags exist."""

import importlib
import re

import pytest
import typer

from tests.support.commands import ROOT
from xpulse.cli.main import COMMANDS

PAGES = [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def flags_of(name):
    module = importlib.import_module(f"xpulse.cli.{name}{'_' * (name == 'import')}")
    flags = {"--help", "--lang"}
    for function in getattr(module, "SUBCOMMANDS", {}).values() or [module.command]:
        (app := typer.Typer()).command()(function)
        flags.update(flag for one in typer.main.get_command(app).params for flag in (*one.opts, *one.secondary_opts))
    return flags


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_are_real(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"
    for name, rest in re.findall(r"(?:^|[`|] ?)xpulse ([a-z]+) ([^`|#\n]*)", text, re.MULTILINE):
        if flags := set(re.findall(r"(?<!\S)--[a-z][\w-]*", f" {rest}".partition(" -- ")[0])):
            assert name in COMMANDS and flags <= flags_of(name), f"xpulse {name} {rest}"


def test_the_two_readmes_give_the_same_commands_and_pages():
    def parts_of(name):
        text = (ROOT / name).read_text()
        return re.findall(r"^((?:make|xpulse) .*?) +#", text, re.MULTILINE), set(re.findall(r"docs/[\w-]+\.md", text))

    commands, pages = parts_of("README.md")
    assert commands and (commands, pages) == parts_of("README.zh.md")
    assert pages == {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
