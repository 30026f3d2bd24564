"""Numbers, durations and metric names as trainers print them."""

import re
from datetime import datetime, tzinfo
from functools import lru_cache

NUMBER = r"(?:[-+]?(?:\d{1,40}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,3})?|[-+]?(?i:nan|inf(?:inity)?)\b)"
COUNT = r"\d{1,3}(?:,\d{3}){1,6}|\d{1,18}"

_WRAPPED = re.compile(rf"(?:tensor|array|(?:np|numpy)\.\w+)\(\[?({NUMBER})")
_CLOCK = re.compile(r"(?:(\d{1,5}) days?, )?(?:(\d{1,6}):)?(\d{1,2}):(\d\d(?:\.\d{1,9})?)")
_UNITS = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([dhms])\b")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_STAMP = re.compile(r"(20\d\d[-/]\d\d[-/]\d\d[ T]\d\d:\d\d:\d\d)(?:[.,](\d{1,9}))?(Z|[+-]\d\d:\d\d)?")
_EVALUATION = re.compile(r"(?:eval|evaluation|val|valid|validation|dev)[_/]")
_TRAINING = re.compile(r"(?:train|training)[_/]")
_ALIASES = {
    "lr": "learning_rate",
    "acc": "accuracy",
    "损失": "loss",
    "步": "step",
    "步数": "step",
    "轮": "epoch",
    "轮次": "epoch",
    "训练损失": "loss",
    "验证损失": "eval_loss",
    "准确率": "accuracy",
    "验证准确率": "eval_accuracy",
    "学习率": "learning_rate",
    "gnorm": "grad_norm",
    "gradient_norm": "grad_norm",
    "global_step": "step",
    "current_steps": "step",
    "iter": "step",
    "iteration": "step",
    "lm_loss": "loss",
    "loss_step": "loss",
    "loss/train": "loss",
    "loss/val": "eval_loss",
    "loss/valid": "eval_loss",
    "loss_metrics/global_avg_loss": "loss",
    "lm_loss_validation": "eval_loss",
    "max_steps": "total_steps",
}
SUMMARY = ("train_runtime", "train_samples_per_second", "train_steps_per_second", "total_flos", "train_loss")


def number(text: str) -> float | None:
    """Also reads `1,024` and `tensor(0.5)`."""
    try:
        return float(text)
    except ValueError:
        if re.fullmatch(COUNT, text):
            return float(text.replace(",", ""))
        return float(found[1]) if (found := _WRAPPED.match(text)) else None


def seconds(text: str) -> float | None:
    """Reads `1:02:03`, `02:03`, `9 days, 22:13:15` and `1h 2m 3s`."""
    if found := _CLOCK.fullmatch(text):
        days, hours, minutes, rest = found.groups("0")
        return int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + float(rest)
    parts = _UNITS.findall(text)
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts) if parts else None


def stamp(line: str, zone: tzinfo | None) -> float | None:
    """Epoch seconds of the time near the start of `line`. One that names no zone is in `zone`, or else local."""
    found = _STAMP.search(line, 0, 96)
    if not found:
        return None
    try:
        moment = datetime.fromisoformat(found[1].replace("/", "-") + (found[3] or "").replace("Z", "+00:00"))
    except ValueError:
        return None
    if zone and not found[3]:
        moment = moment.replace(tzinfo=zone)
    return moment.timestamp() + (float(f"0.{found[2]}") if found[2] else 0)


@lru_cache(maxsize=2048)
def metric_name(label: str) -> str:
    """One name for `Training Loss`, `train/loss` and `lm loss`; evaluation metrics start with `eval_`."""
    name = re.sub(r"[\s-]+", "_", re.sub(r"\s*/\s*", "/", label.strip().lower()))
    if name in SUMMARY or name in _ALIASES:
        return _ALIASES.get(name, name)
    if found := _EVALUATION.match(name):
        rest = name[found.end() :]
        return "eval_" + _ALIASES.get(rest, rest)
    if found := _TRAINING.match(name):
        name = name[found.end() :]
    return _ALIASES.get(name, name)
