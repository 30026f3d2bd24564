"""The HTML around a page's modules. The server's pages and the one-file reports share it."""

import secrets
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from xpulse.formats.json_text import dumps
from xpulse.model.catalogue import Language, text
from xpulse.web.assets import STATIC


def render_document(**values: Any) -> str:
    return _templates().get_template("document.html").render(**values)


def render_login(language: Language, action: str, wanted: str, *, was_wrong: bool) -> str:
    """It stands alone, because whoever sees it may fetch nothing else."""
    return (
        _templates()
        .get_template("login.html")
        .render(
            language=language,
            nonce=secrets.token_urlsafe(),
            say=lambda name: text(f"server.login.{name}", language),
            style=Markup((STATIC / "base.css").read_text(encoding="utf-8")),
            action=action,
            wanted=wanted,
            was_wrong=was_wrong,
        )
    )


def _script_json(value: Any) -> Markup:
    return Markup(dumps(value).replace("<", "\\u003c"))  # so that no text can close the element


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xpulse.web"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["script_json"] = _script_json
    return environment
