"""The fallback for any loop that prints `step … loss … accuracy …` in its own way."""

import re
from functools import lru_cache

from xpulse.training.recorder import Recorder
from xpulse.training.trainers.bars import BAR
from xpulse.training.trainers.rules import Rule, compiled, on
from xpulse.training.values import NUMBER, metric_name

_WITH_DECIMAL_COMMA = r"[-+]?\d{1,3},\d{1,30}(?:[eE][-+]?\d{1,3})?(?![.,]\d)"
_METRIC = re.compile(
    r"(?i)(?<![a-z0-9_/.-])("
    r"(?:(?:train(?:ing)?|val(?:id(?:ation)?)?|eval|dev|test|total|avg|average|mean|running|batch|step|lm)[ _/.-]){0,2}"
    r"(?:loss|acc(?:uracy)?|lr|learning[ _]rate|grad(?:ient)?[ _]?norm|gnorm|reward(?:_std)?|ppl|kl)"
    r"|(?:训练|验证)?(?:损失|准确率)|学习率"
    rf")['\"]?( *(?:train)?[:=：] *| is | +)(?:tensor\(|\[)?({_WITH_DECIMAL_COMMA}|{NUMBER})(?![\d/])(%?)"
)
_COUNTER = re.compile(
    r"(?i)(?<![a-z])(global[ _]?step|steps?|iter(?:ation)?|it|batch(?:_idx)?|update|epoch)['\"]?"
    r"[ :=：#\[(]{0,12}(\d{1,3}(?:,\d{3})+|\d{1,12}(?:\.\d{1,9})?)(?![\d%])"
)
_IN_CHINESE = re.compile(r"第 ?(\d{1,12}) ?(步|轮)")
_FRACTION = re.compile(r"(?:^|[\[(]) *(\d{1,12})(?:/ *\d{1,12}(?:[\])]| \(| \[[=>.]| ━)| \| loss)")
_EVALUATES = re.compile(r"(?i)\b(?:val|valid|validation|validate|validating|eval|evaluation|evaluating|test|testing)\b")
_QUALIFIER = re.compile(r"(?i)(?:total|avg|average|mean|running|batch|step)[ _/.-]")
_NOT_A_READING = re.compile(r"(?i)\b(?:best|improved|saving|saved|final|lowest)\b|\bprint\(|Namespace\(")
_ENDING = r"(?i)(?:^|[\]:-] )\W{0,6}(?:training (?:is )?(?:complete|finished|done)|finished training)"
_LONGEST = 2000


@lru_cache(maxsize=512)
def _name(label: str) -> str:
    name = metric_name(re.sub(r"(?i)^test", "eval", _QUALIFIER.sub("", label)))
    return "loss" if name == "train_loss" else name


def _read_line(log: Recorder, line: str) -> bool:
    """A metric that comes again starts another record: the line break between them was lost."""
    values: dict[str, float] = {}
    start = end = 0
    spelled = False
    for found in _METRIC.finditer(line):
        name = _name(found[1])
        if name in values:
            if not _COUNTER.search(line, end, found.start()):
                continue
            _record(log, line[start:end], values, spelled, start)
            values, start = {}, end
        if name.endswith("loss"):
            if found[3].isdigit() and (found[2].isspace() or found[3] != "0"):
                continue  # prose, a count or a weight
            spelled = not found[2].isspace()
        values[name], end = float(found[3].replace(",", ".")) / (100 if found[4] else 1), found.end()
    _record(log, line[start:], values, spelled, start)
    return log.written is not None


def _record(log: Recorder, text: str, values: dict[str, float], spelled: bool, start: int) -> None:
    if not ("loss" in values or "eval_loss" in values) or len(text) > _LONGEST:
        return
    head = text[: max(0, text.lower().find("loss"))]
    if _NOT_A_READING.search(head):
        return
    if "eval_loss" not in values and _EVALUATES.search(head) and "train" not in head[-40:].lower():
        values = {f"eval_{name}": value for name, value in values.items()}
    _count(text, values)
    if "step" not in values and (bar := BAR.search(text) or _FRACTION.search(_COUNTER.sub("", text))):
        values["step"] = float(bar[1])
    if log.launch.headed_epoch is not None and "step" in values:
        values.setdefault("epoch", log.launch.headed_epoch)
    if "step" in values or "epoch" in values or (spelled and "loss" not in values):
        if "step" not in values and "loss" in values and "step" in log.launch.table("plain").last:
            del values["loss"]  # an epoch's mean, among the readings of its steps
        log.record(values, "plain", start)
    elif spelled:
        if log.launch.headed_epoch is not None:
            values["epoch"] = log.launch.headed_epoch
        log.record(values, "bare", start)


def _count(text: str, values: dict[str, float]) -> None:
    for count, unit in () if text.isascii() else _IN_CHINESE.findall(text):
        values["step" if unit == "步" else "epoch"] = float(count)
    for label, count in _COUNTER.findall(text):
        label, value = label.lower(), float(count.replace(",", ""))
        if label == "epoch":
            values.setdefault("epoch", value)
        elif label.startswith("global") or ("step" not in values and value.is_integer()):
            values["step"] = value


def _read_heading(log: Recorder, line: str) -> None:
    if found := compiled(r"(?i)\W{0,40}epoch:? (\d{1,9})(?: ?/ ?\d{1,9})?\W{0,40}").fullmatch(line):
        log.launch.headed_epoch, log.launch.heading = float(found[1]), line


RULES = [
    on("xpulse run: exit status", r"xpulse run: exit status 0\b", Recorder.finish),
    Rule(("epoch ", "epoch: "), _read_heading),
    on("training", _ENDING, Recorder.finish),
    Rule(("loss", "损失"), _read_line, reads_loss=True),
]
