"""What the simulated jobs print, step by step, in their trainers' own formats."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from xpulse.simulation.fleet import DISTIL, FINETUNE, NOTEBOOK, PRETRAIN, REWARD, Job

LABEL = "Simulated log: this job does not exist.\n"
_TRIAL_STEPS = 1200
_TRIAL_RATES = (1e-4, 2e-4, 4e-4, 3e-3)
_NAN_FROM_STEP = 700  # in each trial at the highest rate; the demo opens in one


@dataclass(frozen=True)
class Script:
    step_s: float
    lines_at: Callable[[int, float, float], str]  # given the step, how long it took, and the whole run so far


def _noise(step: int, *seed: object) -> float:
    return random.Random(repr((step, seed))).gauss(0, 1)


def _rate(step: int, peak: float, warmup: int, total: int) -> float:
    return peak * min(step / warmup, (1 + math.cos(math.pi * min(1, max(0, step - warmup) / (total - warmup)))) / 2)


def _pretraining(step: int, took_s: float, _spent_s: float) -> str:
    loss = 1.9 + 9 / (1 + step / 25) ** 0.6 + 0.02 * _noise(step, "pretrain")
    return (
        f" iteration {step:8d}/{200_000:8d} | consumed samples: {512 * step:12d} |"
        f" elapsed time per iteration (ms): {1000 * took_s * (1 + 0.006 * _noise(step)):.1f} |"
        f" learning rate: {_rate(step, 3e-4, 200, 200_000):.6E} | global batch size:   512 | lm loss: {loss:.6E} |"
        f" loss scale: 1.0 | grad norm: {0.35 + 6 / (1 + step / 12) + 0.03 * abs(_noise(step, 'norm')):.3f} |"
        " number of skipped iterations:   0 | number of nan iterations:   0 |\n"
    )


def _trainer(step: int, total: int, peak: float, step_s: float, spent_s: float, loss: float, evaluates: bool) -> str:
    if step == 1:
        return (
            f"***** Running training *****\n  Num examples = {32 * total:,}\n  Num Epochs = 1\n"
            "  Instantaneous batch size per device = 2\n"
            "  Total train batch size (w. parallel, distributed & accumulation) = 32\n"
            f"  Total optimization steps = {total:,}\n"
        )
    if step % 10 or step > total:
        return ""
    spent, left = (
        f"{int(s // 3600)}:{int(s // 60 % 60):02}:{int(s % 60):02}" for s in (spent_s, (total - step) * step_s)
    )
    norm = loss * 0.5 + 0.06 * abs(_noise(step, "norm"))
    epoch = round(step / total, 4)
    text = (
        f"\r{step / total:4.0%}|{'█' * (10 * step // total):<10}| {step}/{total} [{spent}<{left},  {step_s:.2f}s/it]\r"
        f"{{'loss': {loss + 0.025 * _noise(step, total):.4f}, 'grad_norm': {norm:.4f},"
        f" 'learning_rate': {_rate(step, peak, 100, total):.4e}, 'epoch': {epoch}}}\n"
    )
    if evaluates and step % 500 == 0:
        text += f"{{'eval_loss': {loss + 0.06:.4f}, 'eval_runtime': 1.2, 'epoch': {epoch}}}\n"
    if step == total:
        text += f"{{'train_runtime': {total * step_s:.1f}, 'train_steps_per_second': {1 / step_s:.3f}, 'epoch': 1.0}}\n"
    return text


def _finetuning(step: int, step_s: float, spent_s: float) -> str:
    return _trainer(step, 60_000, 2e-4, step_s, spent_s, 0.72 + 1.3 / (1 + step / 150) ** 0.5, evaluates=True)


def _ablation(step: int, _step_s: float, _spent_s: float) -> str:
    trial, step = (step - 1) // _TRIAL_STEPS, (step - 1) % _TRIAL_STEPS + 1
    peak = _TRIAL_RATES[trial % len(_TRIAL_RATES)]
    loss = 1.1 + 1.4 / (1 + step * peak * 80) ** 0.7
    if peak == max(_TRIAL_RATES) and step > _NAN_FROM_STEP - 100:
        loss = math.nan if step >= _NAN_FROM_STEP else loss * math.exp((step - _NAN_FROM_STEP + 100) / 70)
    return _trainer(step, _TRIAL_STEPS, peak, 2.0, 2.0 * step, loss, evaluates=False)


SCRIPTS: dict[Job, Script] = {
    PRETRAIN: Script(12.0, _pretraining),
    FINETUNE: Script(1.5, _finetuning),
    NOTEBOOK: Script(2.0, _ablation),
    DISTIL: Script(4.0, _pretraining),
    REWARD: Script(2.5, _pretraining),
}
