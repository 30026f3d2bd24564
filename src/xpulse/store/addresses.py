"""Engines' addresses, as they may be shown."""

import re

_HOST = re.compile(r"(\[[^]]*\]|[^:]*)(:[0-9]{1,5})?")


def without_secrets(url: str) -> str:
    """It need not be a valid URL: a mistyped one holds its password all the same."""
    masked = re.sub(r"(?is)([?&]|\b)(\w*password\s*=\s*)[^&\s]*", r"\1\2…", url)
    scheme, mark, rest = masked.partition("://") if "://" in masked else ("", "", masked)
    place, slash, path = rest.rpartition("@")[2].partition("?")[0].partition("/")
    if "@" not in rest and not all(map(_HOST.fullmatch, place.split(","))):
        place, slash, path = f"{place.partition(':')[0]}:…", "", ""  # what follows a colon is no port
    return f"{scheme}{mark}{place}{slash}{path}"[:200]
