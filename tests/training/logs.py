"""Simulated logs, written after each trainer's layout."""

import math
import random

from xpulse.training.files import read_dropped
from xpulse.training.report import judge

BANNER = """\
==((====))==  Unsloth - 2x faster free finetuning | Num GPUs used = 1
   \\\\   /|    Num examples = 5,000 | Num Epochs = 1 | Total steps = 60
O^O/ \\_/ \\    Batch size per device = 2 | Gradient accumulation steps = 4
\\        /    Data Parallel GPUs = 1 | Total batch size (2 x 4 x 1) = 8
 "-____-"     Trainable parameters = 20,000,000 of 1,000,000,000 (2.00% trained)
"""
SUMMARY = (
    "{'train_runtime': 120.0, 'train_samples_per_second': 4.0, 'train_steps_per_second': 0.5, "
    "'train_loss': 1.3, 'epoch': 0.1}\n"
)
OOM = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 14.74 GiB "
    "of which 1.10 GiB is free. Including non-PyTorch memory, this process has 13.60 GiB memory in use."
)


def read_pasted(content, name=None):
    return read_dropped([(name, content)])


def report_of(text, expect=None):
    return judge(read_pasted(text, "train.log"), expect)


def check_of(report, name):
    return next(check for check in report.checks if check.id == name)


def ids_of(report):
    return {check.id for check in report.checks}


def losses_of(report):
    return report.run.curve("loss").values.tolist()


def falling(count=60, seed=0, noise=0.05):
    chance = random.Random(seed)
    return [round(1 + 1.5 * math.exp(-5 * at / count) + chance.gauss(0, noise), 4) for at in range(count)]


def dicts(losses, **columns):
    """The Trainer's console. A column is a constant or a list."""
    columns = {
        "grad_norm": 0.5,
        "learning_rate": [2e-4 * (1 - at / len(losses)) for at in range(len(losses))],
        **columns,
    }
    rows = (
        {"loss": loss}
        | {name: column[at] if isinstance(column, list) else column for name, column in columns.items()}
        | {"epoch": round((at + 1) / 625, 4)}
        for at, loss in enumerate(losses)
    )
    return "".join(f"{row}\n" for row in rows)


def traceback(error, function="train", prefix=""):
    lines = [
        "Traceback (most recent call last):",
        '  File "/job/train.py", line 9, in <module>',
        "    main()",
        f'  File "/job/train.py", line 5, in {function}',
        "    loss = model(batch)",
        error,
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def healthy_curve(seed):
    """Any length, level and noise that a healthy run has: skewed, wandering, with spikes and drops at each epoch."""
    chance = random.Random(seed)
    count = chance.choice([20, 25, 30, 40, 60, 60, 100, 300, 1000])
    floor = chance.choice([0.02, 0.1, 0.4, 1.0, 2.5])
    drop = chance.choice([0, 0.1, 0.5, 2, 8]) * floor
    speed, spread = chance.choice([2, 5, 30]), chance.choice([0.01, 0.05, 0.1, 0.2, 0.35])
    memory, epochs = chance.choice([0, 0, 0.3, 0.5]), chance.choice([1, 1, 3])
    wander, values = 0.0, []
    for at in range(count):
        wander = memory * wander + math.sqrt(1 - memory**2) * chance.gauss(0, spread)
        level = (floor + drop * math.exp(-speed * at / count)) * 0.8 ** (epochs * at // count)
        values.append(round(level * math.exp(wander) * (3 if chance.random() < 0.005 else 1), 4))
    return values
