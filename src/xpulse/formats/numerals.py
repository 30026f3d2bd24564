"""Numbers as spreadsheets write them: `1,410.5`, `1.410,5` or `1 410,5`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# A sign, whole digits that may be in groups, and a fraction. `1,410` fits both ways, and is matched as groups.
_NUMERAL = re.compile(r"([-+]?)(?:([1-9]\d{0,2}([ ',.])\d{3}(?:\3\d{3})*)(?!\d)|(\d+))(?:(?!\3)([.,])(\d*))?")
_NO_VALUE = re.compile(r"|\[.*\]|#?n/?a|[-+]?nan|null|none|no log|[-–—]+", re.IGNORECASE)


def is_no_value(cell: str) -> bool:
    """Empty, or one of the usual ways to say so."""
    return bool(_NO_VALUE.fullmatch(cell))


def is_ambiguous(cell: str) -> bool:
    """Whether its one mark may part either thousands or decimals."""
    found = _NUMERAL.match(cell)
    return bool(found and found[3] in (".", ",") and not _mark_in(found))


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """The one that most of `cells` show, if any does."""
    marks = Counter(mark for cell in cells if (found := _NUMERAL.match(cell)) and (mark := _mark_in(found)))
    return max(marks, key=marks.__getitem__, default=None)


def as_python(cell: str, decimal_mark: str) -> str:
    """With the number that starts it as `float` reads one. `decimal_mark` decides only where the cell is ambiguous."""
    if not cell.isascii():  # full-width digits, or a typeset minus
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if not (found := _NUMERAL.match(cell)):
        return cell
    sign, grouped, group_mark, digits, mark, fraction = found.groups("")
    if grouped:
        digits = grouped.replace(group_mark, "." if group_mark == decimal_mark and not _mark_in(found) else "")
    return f"{sign}{digits}{'.' * bool(mark)}{fraction}{cell[found.end() :]}"


def _mark_in(found: re.Match[str]) -> str | None:
    if not found[5] and found[3] in (".", ",") and found[2].count(found[3]) > 1:
        return "." if found[3] == "," else ","
    return found[5]
