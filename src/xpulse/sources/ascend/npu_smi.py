"""Polls the cards through npu-smi: one `info` for all of them, repeated if it comes back empty or cut."""

import dataclasses
import re
import time

from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.readings import SourceStatus
from xpulse.sources.ascend.details import Details
from xpulse.sources.ascend.failures import failure_of_output, known_failure, says_no_card
from xpulse.sources.ascend.program import Program
from xpulse.sources.ascend.queries import read_card_list
from xpulse.sources.ascend.table import Table, read_tables
from xpulse.sources.drivers.protocol import FULL_DEPTH_S, Poll, Request, SourceFailure, status_of

ATTEMPTS = 3
RETRY_PAUSE_S = 0.05
FIRST_RELEASE_WITH_PROCESSES = 23


class NpuSmi:
    def __init__(self, program: Program, timeout_s: float) -> None:
        self._program = program
        self._timeout_s = timeout_s
        self._details = Details(program, timeout_s)
        self._prints_processes = False
        self._mentions_every_card = False
        self._answering = False
        self._confirmed_last_card: int | None = None

    def poll(self, request: Request) -> Poll:
        self._answering = False
        deadline = time.monotonic() + self._timeout_s
        if (best := self._best_table(request.expected, deadline)) is None:
            return Poll(status_of("ascend", "absent", "no_cards"), lists_every_card=True)
        table, every_card = best
        read_at_ms = now_ms()
        is_whole = every_card and not self._looks_cut(table)
        self._prints_processes |= table.has_process_section
        if table.has_process_section and not table.is_cut:
            self._mentions_every_card = _mentions_every_card(table)
        # A cut table must not make us forget the serials and slow values of the cards that it lacks.
        self._details.follow(table.devices, forget_others=every_card)
        if request.depth != "live":
            full = request.depth == "full"
            self._details.ask_all(deadline + (FULL_DEPTH_S if full else 0), urgent_only=not full)
        devices = tuple(dataclasses.replace(d, read_at_ms=read_at_ms) for d in self._details.complete(table.devices))
        self._answering = True
        if not is_whole:
            return Poll(status_of("ascend", "partial", "ascend_cut", count=len(devices)), devices, every_card)
        detail = message("sources.ascend_by_npu_smi", program=self._program.path, version=table.version)
        return Poll(SourceStatus("ascend", "ok", detail), devices, every_card)

    def use_spare_time(self) -> bool:
        return self._answering and self._details.ask_next()

    def _best_table(self, expected: frozenset[tuple[int, int]], deadline: float) -> tuple[Table, bool] | None:
        """With whether it lists every card. None where npu-smi says in words that there is no card."""
        tables: list[tuple[Table, bool]] = []
        for attempt in range(ATTEMPTS):
            time.sleep(RETRY_PAUSE_S * attempt)
            try:
                output = self._program.run(["info"], deadline)
            except SourceFailure:
                if tables:
                    break
                raise
            if found := read_tables(output.text):
                table = found[-1]
                every_card = self._lists_every_card(table, expected, deadline)
                if every_card and not self._looks_cut(table):
                    return table, True
                tables.append((table, every_card))
            elif says_no_card(output.text):
                return None
            elif known_failure(output.text):
                break
        if not tables:
            raise failure_of_output(output.text, output.exit_status)
        return max(reversed(tables), key=lambda attempt: _completeness(attempt[0]))

    def _looks_cut(self, table: Table) -> bool:
        """Visibly, or by lacking what the tables before it had."""
        lost_processes = self._prints_processes and not table.has_process_section
        return table.is_cut or lost_processes or (self._mentions_every_card and not _mentions_every_card(table))

    def _lists_every_card(self, table: Table, expected: frozenset[tuple[int, int]], deadline: float) -> bool:
        if table.lost_lines:
            return False
        if table.has_process_section:  # it follows the last card
            return True
        if table.is_cut or self._prints_processes:
            return False
        # What remains is a table that may have been cut exactly between two cards, which only `-l` can tell.
        last_card = max(device.card for device in table.devices)
        lacks_known_card = any(card > last_card for card, _ in expected)
        if last_card == self._confirmed_last_card and not lacks_known_card:
            return True
        try:
            cards = read_card_list(self._program.run(["info", "-l"], deadline).text)
        except SourceFailure:
            cards = None
        is_whole = max(cards) <= last_card if cards else not lacks_known_card or _never_lists_processes(table)
        if is_whole:
            self._confirmed_last_card = last_card
        return is_whole


def _completeness(table: Table) -> tuple[int, bool, int, bool]:
    return len(table.devices), table.has_process_section, len(table.cards_with_process_lines), not table.is_cut


def _mentions_every_card(table: Table) -> bool:
    return table.has_process_section and table.cards_with_process_lines >= {device.card for device in table.devices}


def _never_lists_processes(table: Table) -> bool:
    release = re.match(r"\d+", table.version or "")
    is_old = release is not None and int(release[0]) < FIRST_RELEASE_WITH_PROCESSES
    return bool(table.devices) and (is_old or (table.devices[0].name or "").startswith("310B"))
