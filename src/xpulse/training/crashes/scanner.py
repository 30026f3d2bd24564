"""Follows tracebacks and error lines, and records each as a crash."""

import re
from dataclasses import dataclass, replace

from xpulse.training.crashes.crash import Crash
from xpulse.training.crashes.last_words import CLOSING, LastWords
from xpulse.training.crashes.signatures import SIGNATURES, Signature
from xpulse.training.recorder import Recorder
from xpulse.training.trainers.rules import compiled
from xpulse.training.values import stamp

_WORDS = (
    *("error", "exception", "traceback", "interrupt", "kill", "signal", "out of memory", "assert", "timeout"),
    *("times out", "timed out", "cancelled", "return code", "exit code", "exitcode", "fault", "core dumped", "xid"),
    *("no space left", "quota", "single sample", "term_", "watchdog", "what():", 'file "', "file “"),
    *("exit status", "stopping training", "memory limit", "已杀死", "段错误", "已终止", "terminated"),
)
_ASCEND_CODE = re.compile(r"\bE[A-Z]\d{4}\b")
_EXCEPTION = r"(?<![\w.])((?:\w{1,60}\.){0,8}_?(?:[A-Z]\w{0,60})?(?:Error|Exception|Interrupt))(?::(?!:)|\s*$)"
# What a launcher, a scheduler or a progress bar may put before the first word of a line.
_PREFIX = (
    r"(?:\[[^\]]{0,80}\]:? ?|\([^)]{0,80}\) ?|[\w.-]{1,60}: |[\d:.,TZ/+-]{8,35} |.{0,400}(?:it/s|s/it)[^\]]{0,200}\]"
    r"|[EF]\d{4} [^\]]{0,200}\] ){0,6}"
)
_ANY_EXCEPTION = _PREFIX + r"((?:\w{1,60}\.){0,8}[A-Z][a-z]\w{1,60})(?:: .*)?"
_FRAME = r"File [\"“]([^\"”]{1,400})[\"”], line (\d{1,9}), in (\S{1,100})|File (\S{1,400}):(\d{1,9}), in ([\w.]{1,100})"
_SAYS_ERROR = r"Error\b|ERROR|\berror\b|Exception\b|\[E\d* |what\(\):|\bE[A-Z]\d{4}\b|Xid|Cuda failure|FATAL|CRITICAL"
_SAYS_WARNING = r"Warning\b|WARNING|\bINFO\b|DEBUG|\[W\d* |(?:^|[ :])[WI]\d{4} "
_SOURCE_CODE = r"(?:^|[\s:])(?:raise|except|import|class|def|assert|if|return) |^ *#|^-*> \d"
_EXCUSE = r"Exception ignored|Exception in (?:thread|callback)|--- Logging error|Error in atexit|never retrieved"
_RANK = r"\[[Rr]ank ?(\d{1,6})\]|RankID:(\d{1,6})"
_STAGES = (
    ("saving", r"save"),
    ("evaluation", r"evaluat|prediction_step"),
    ("loading", r"from_pretrained|load_checkpoint|load_state_dict"),
    ("optimizer", r"_init_group|adamw?$|initialize_optimizer"),
)
_LINES_WITHOUT_A_FRAME = 40
_MESSAGE_CHARS = 900
_SCANNED_CHARS = 2000
_OTHER = Signature("other-exception", "exception", "")


def is_alarming(line: str, lowered: str) -> bool:
    return any(map(lowered.__contains__, _WORDS)) or bool(_ASCEND_CODE.search(line))


def _is_pytorchs(exception: str | None) -> bool:
    return bool(exception and exception.startswith(("RuntimeError", "torch.")))


@dataclass
class _Traceback:
    number: int
    excused: bool
    header: Crash
    unclosed: int = 1  # ranks print theirs at once, line about
    quiet_lines: int = 0
    frames: int = 0
    during: str | None = None
    function: str | None = None


class CrashScanner:
    def __init__(self, log: Recorder) -> None:
        self._log = log
        self.open: _Traceback | None = None
        self.last_words = LastWords()
        self._closed: _Traceback | None = None
        self._chained = False
        self._excused_at: int | None = None
        self._count = 0
        self._frame_at: int | None = None  # an excerpt may begin below its traceback's heading

    def read(self, line: str) -> None:
        if len(line) > 2 * _SCANNED_CHARS:  # an error opens its line; a launcher ends a command with its status
            line = f"{line[:_SCANNED_CHARS]} … {line[-_SCANNED_CHARS // 2 :]}"
        if "'MessageFactory' object has no attribute" in line:  # protobuf prints this on import, and goes on
            return
        if "Traceback (most recent" in line:
            self._begin(line)
            line = line.partition("Traceback (most recent")[2]
        elif "another exception occurred" in line or "direct cause of the following" in line:
            self._chained = True
            return
        elif compiled(_EXCUSE).search(line):
            self._excused_at = self._log.line
            return
        if not self.open and compiled(_FRAME).search(line):
            self._frame_at = self._log.line
        if self.open and self._read_frame(self.open, line) and len(line) < 400:
            return
        self._read_error(line)

    def flush(self) -> None:
        """The log ends. A traceback that it cuts short still shows that something was raised."""
        cut, self.open = self.open, None
        if cut and cut.frames and not cut.excused and cut is not self._closed:
            self._log.launch.add_crash(replace(cut.header, during=cut.during))

    def _begin(self, line: str) -> None:
        before = line.partition("Traceback (most recent")[0]
        excused = bool(compiled(_SAYS_WARNING).search(before))
        excused |= self._excused_at is not None and 0 <= self._log.line - self._excused_at <= 2
        if self.open and self.open.excused == excused and self.open is not self._closed:
            self.open.unclosed += 1
        elif self._chained and self._closed:
            self.open = replace(self._closed, unclosed=1, quiet_lines=0)
        else:
            self._count += 1
            header = replace(self._crash(replace(_OTHER, role="vague"), line, None, None), traceback=self._count)
            self.open = _Traceback(self._count, excused, header)
        self._chained, self._excused_at = False, None

    def _read_frame(self, traceback: _Traceback, line: str) -> bool:
        found = compiled(_FRAME).search(line)
        if not found:
            traceback.quiet_lines += 1
            if traceback.quiet_lines > _LINES_WITHOUT_A_FRAME:
                self.open = None
            return False
        file, function = found[1] or found[4], found[3] or found[6]
        traceback.quiet_lines, traceback.frames = 0, traceback.frames + 1
        stage = next((stage for stage, pattern in _STAGES if compiled(pattern).search(function)), None)
        if "_maybe_log" not in function:  # the Trainer's one method for logging, saving and evaluating
            traceback.during = traceback.during or stage
        if "-packages" not in file and "/lib/python" not in file and not function.startswith("<"):
            traceback.function = function
        return True

    def _read_error(self, line: str) -> None:
        traceback = self.open
        named = compiled(_EXCEPTION).search(line)
        if traceback and not named and traceback.frames and traceback.quiet_lines <= 3:
            named = compiled(_ANY_EXCEPTION).fullmatch(line[:600].rstrip())
        before = line[: named.start(1)] if named else line[:200]
        if compiled(_SOURCE_CODE).search(before[-200:]) and (traceback or (named and len(before) < 24)):
            return
        raised = bool(named and (traceback or compiled(_PREFIX + " ?").fullmatch(before[:600])))
        warns = bool(compiled(_SAYS_WARNING).search(before[:200])) and not traceback
        says_error = raised or (not warns and bool(compiled(_SAYS_ERROR).search(line)))
        signature = next((s for s in SIGNATURES if (says_error or s.alone) and s.regex.search(line)), None)
        if raised and named and traceback:
            self._closed, traceback.unclosed = traceback, traceback.unclosed - 1
            self.open = traceback if traceback.unclosed > 0 else None
        if signature is None or (signature.cause == "other-exception" and not signature.final):
            if traceback and traceback.excused:
                if raised:
                    self._log.notice("handled_traceback")
                return
            if not (raised or signature) or warns or (signature and signature.role == "echo" and not raised):
                return
        exception = named[1] if named and raised else None
        crash = self._crash(signature or _OTHER, line, exception, traceback)
        if crash.role == "wrapper" and line.startswith(CLOSING) and not self._log.launch.split_crashes()[0]:
            crash = self.last_words.quoted_in(crash, self._log)
        self._log.launch.add_crash(crash)

    def _crash(self, signature: Signature, line: str, exception: str | None, within: _Traceback | None) -> Crash:
        log = self._log
        found = signature.regex.search(line)
        start = line.find(exception) if exception else max(0, found.start() - 120) if found else 0
        rank = compiled(_RANK).search(line)
        ranks = (int(rank[1] or rank[2]),) if rank else ()
        under_frames = self._frame_at is not None and log.line - self._frame_at < 10
        place = log.place(max(0, log.text.find(line[start : start + 60])))
        return Crash(
            cause=signature.cause,
            detail=signature.detail,
            role=signature.role,
            message=line[start : start + _MESSAGE_CHARS].strip(),
            place=replace(place, rank=ranks[0] if ranks else None, function=within.function if within else None),
            moment=log.launch.moment(),
            time=log.arrived or stamp(log.text, log.zone),
            exception=exception,
            traceback=within.number if within else None,
            during=within.during if within else None,
            excused=bool(within and within.excused),
            final=signature.final,
            ranks=ranks,
            is_bare=signature is _OTHER and not (within or ranks or under_frames or _is_pytorchs(exception)),
        )
