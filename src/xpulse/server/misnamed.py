"""The answer to a mistyped name."""

import difflib
from collections.abc import Iterable

from xpulse.model.catalogue import message
from xpulse.server.replies import Refusal

_MOST_OFFERED = 3


def not_found(key: str, name: str, known: Iterable[str]) -> Refusal:
    """Its `near` lists what may have been meant, which a page turns into links."""
    wanted, names = name[:100].lower(), {one.lower(): one for one in known}
    holding = sorted((one for one in names if wanted and wanted in one), key=lambda one: (len(one), one))
    near = [names[one] for one in holding[:_MOST_OFFERED] or difflib.get_close_matches(wanted, names, _MOST_OFFERED)]
    return Refusal(404, key, name=name[:100], near=near, hint=message("server.did_you_mean", near=near) if near else "")
