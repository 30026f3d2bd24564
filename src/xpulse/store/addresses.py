"""Engines' addresses, as they may be shown."""

import re


def without_secrets(url: str) -> str:
    """It need not be a valid URL: a mistyped one holds its password all the same."""
    scheme, mark, rest = url.partition("://") if "://" in url else ("", "", url)
    shown = rest.rpartition("@")[2].partition("?")[0]
    return re.sub(r"(?i)(password\s*=\s*)\S+", r"\1…", f"{scheme}{mark}{shown}")[:200]
