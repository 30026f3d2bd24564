"""The banner, recomputed: devices, batch, steps, the data covered and the trainable share."""

import math
from collections.abc import Iterator, Mapping

from xpulse.model.catalogue import message
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Place
from xpulse.training.checks.check import Check, Section
from xpulse.training.run import Run

SETUP = Section("setup")
EXPECTABLE = {
    "gpus": "devices",
    "batch": "batch_size",
    "accum": "grad_accum",
    "total_batch": "total_batch",
    "steps": "total_steps",
    "epochs": "epochs",
    "examples": "examples",
    "lr": "learning_rate",
}
_OTHER_NAMES = {"npus": "gpus", "cards": "gpus", **{fact: name for name, fact in EXPECTABLE.items()}}


def parse_expectations(text: str) -> dict[str, float]:
    """From `gpus=2,batch=2,steps=625`."""
    wanted = {}
    for pair in filter(str.strip, text.replace("，", ",").split(",")):
        name, _, value = (part.strip() for part in pair.partition("="))
        name = _OTHER_NAMES.get(name.lower(), name.lower())
        if name not in EXPECTABLE:
            raise XpulseError("log.error.expect_name", name=name, known=list(EXPECTABLE))
        try:
            wanted[name] = float(value)
        except ValueError:
            wanted[name] = math.nan
        if not 0 < wanted[name] < math.inf:
            raise XpulseError("log.error.expect_value", name=name, value=value)
    return wanted


def check(run: Run, expect: Mapping[str, float]) -> Iterator[Check]:
    yield from _expectations(run, expect)
    if run.earlier:
        endings = [
            message(
                f"log_setup.earlier.{'failed' if old.cause else 'finished' if old.finished else 'stopped'}",
                count=old.readings,
                cause=old.cause,
            )
            for old in run.earlier[-5:]
        ]
        yield SETUP.note("several-launches", run.where("total_steps"), count=run.launch, earlier=endings)
    if damaged := run.notices.get("file_damaged"):
        yield SETUP.warning("file-damaged", damaged.place, file=damaged.place.file or "-")
    if cells := run.notices.get("unreadable_cell"):
        yield SETUP.note("unreadable-cells", cells.place, count=cells.value)
    if run.left_out:
        yield SETUP.note(
            "files-left-out", Place(), count=len(run.left_out), files=list(run.left_out[:5]), read=list(run.files[:5])
        )
    if run.is_by_epoch:
        yield SETUP.note("epochs-counted", Place())
    elif run.steps[2] == "counted" and len(run.training) > 1:
        yield SETUP.note("steps-counted", Place())
    yield from _devices(run)
    yield from _batch(run)
    yield from _steps(run)
    yield from _trainable(run)


def _expectations(run: Run, expect: Mapping[str, float]) -> Iterator[Check]:
    for name, wanted in expect.items():
        found, place = run.get(EXPECTABLE[name]), run.where(EXPECTABLE[name])
        if name == "gpus" and found is None:
            found, place = _replicas(run), run.where("total_batch")
        rates = run.curve("learning_rate").finite()
        if name == "lr" and found is None and len(rates) > 1 and rates.values.argmax() < len(rates) - 1:
            found, place = float(rates.values.max()), rates.place(int(rates.values.argmax()))
        numbers = {"name": name, "wanted": wanted, "found": found}
        if found is None:
            yield SETUP.note("expectation-unknown", Place(), **numbers)
        elif math.isclose(found, wanted, rel_tol=0.05 if name == "lr" else 0):  # the peak may fall between readings
            yield SETUP.ok("expectation-met", place, **numbers)
        else:
            yield SETUP.warning("expectation-missed", place, hint=message(f"log_setup.hint.{name}"), **numbers)


def _replicas(run: Run) -> int | None:
    batch, accumulation, total = run.get("batch_size"), run.get("grad_accum"), run.get("total_batch")
    if run.get("data_parallel"):
        return int(run.get("data_parallel"))
    if batch and accumulation and total and total % (batch * accumulation) == 0:
        return int(total // (batch * accumulation))
    return None


def _devices(run: Run) -> Iterator[Check]:
    used = max(run.get("devices") or _replicas(run) or 0, run.get("model_devices") or 0)
    present, place = run.get("devices_present"), run.where("devices", "total_batch")
    if used and present and used < present:
        yield SETUP.note("idle-devices", place, used=used, present=present)
    elif used and present:
        yield SETUP.ok("all-devices", place, used=used, present=present)
    elif used:
        yield SETUP.ok("devices", place, used=used)


def _batch(run: Run) -> Iterator[Check]:
    batch, accumulation, total = run.get("batch_size"), run.get("grad_accum"), run.get("total_batch")
    replicas = _replicas(run)
    if batch and total and replicas and not accumulation and total % (batch * replicas) == 0:
        accumulation = total // (batch * replicas)
    if batch and accumulation and total:
        numbers = {"batch": batch, "accum": accumulation, "replicas": replicas or 1, "total": total}
        product = batch * accumulation * (replicas or 1)
        make, id = (SETUP.ok, "batch") if product == total else (SETUP.note, "batch-differs")
        yield make(id, run.where("total_batch"), product=product, **numbers)


def _steps(run: Run) -> Iterator[Check]:
    examples, batch, total, epochs = (run.get(name) for name in ("examples", "total_batch", "total_steps", "epochs"))
    if not (examples and batch and total) or run.objective == "reinforcement" or examples < 0 or batch < 0:
        return  # a batch of GRPO counts completions, not prompts
    per_epoch = math.ceil(examples / batch)
    passes = total * batch / examples
    numbers = {"examples": examples, "batch": batch, "total": total, "per_epoch": per_epoch, "passes": passes}
    numbers["epochs"] = epochs
    place = run.where("total_steps")
    if epochs and abs(total - epochs * per_epoch) <= epochs:  # releases differ in rounding the last batch
        yield SETUP.ok("steps", place, **numbers)
    elif passes < 1:
        yield SETUP.note("part-of-the-data", place, **numbers)
    elif epochs and passes > epochs + 0.05:
        yield SETUP.note("steps-differ", place, expected=epochs * per_epoch, **numbers)
    else:
        yield SETUP.ok("steps", place, **numbers)


def _trainable(run: Run) -> Iterator[Check]:
    trainable, total, place = run.get("trainable_params"), run.get("total_params"), run.where("trainable_params")
    numbers = {"trainable": trainable, "total": total}
    if trainable == 0:
        yield SETUP.warning("nothing-trainable", place)
    elif trainable and not total:
        yield SETUP.ok("trainable-count", place, **numbers)
    elif trainable and trainable < 0.999 * total:
        yield SETUP.ok("trainable", place, share=trainable / total, **numbers)
    elif trainable and "lora" in run.notices:
        yield SETUP.warning("accidental-full-finetune", place, lora=run.notices["lora"].place.quote, **numbers)
    elif trainable:
        yield SETUP.note("full-finetune", place, **numbers)
