"""Each check has a case that must fire, and a near miss that must not."""

import math
import random

import pytest

from tests.training.logs import BANNER, SUMMARY, check_of, dicts, falling, healthy_curve, ids_of, report_of
from xpulse.model.errors import XpulseError
from xpulse.training.checks.setup import parse_expectations
from xpulse.training.news import News
from xpulse.training.reader import LogReader

NAN = math.nan
GOOD = falling()


def with_evaluations(evaluations):
    lines = dicts(falling(10 * len(evaluations), noise=0.01)).splitlines(keepends=True)
    parts = (
        "".join(lines[10 * at : 10 * at + 10]) + f"{{'eval_loss': {loss}}}\n" for at, loss in enumerate(evaluations)
    )
    return "".join(parts)


def megatron(losses):
    fields = (f" lm loss: {loss:E} |" if loss else "" for loss in losses)
    return "".join(
        f" iteration {at + 1}/ 900 |{field} loss scale: 1.0 | number of nan iterations: 0 |\n"
        for at, field in enumerate(fields)
    )


def timed(seconds):
    return "".join(f"iter {at}: loss {GOOD[at]}, time {1000 * one:.2f}ms\n" for at, one in enumerate(seconds))


def noisy(levels, spread):
    chance = random.Random(1)
    return [round(level + chance.gauss(0, spread), 4) for level in levels]


SICK = {
    "nan-loss": ("nan-loss", dicts([*GOOD, NAN, NAN])),
    "hidden-nan": ("nan-loss", dicts([1.5, 0.0, 0.0], grad_norm=[1.0, NAN, NAN])),
    "loss-vanished": ("nan-loss", megatron([*GOOD, None, None])),
    "nan-gradients": ("nan-loss", dicts(noisy([2.0] * 40, 0.1), grad_norm=NAN)),
    "zero-loss": ("zero-loss", dicts([0.0] * 5, grad_norm=0.0)),
    "divergence": ("divergence", dicts([*GOOD, *noisy([1.2 + at / 15 for at in range(30)], 0.05)])),
    "overfitting": ("overfitting", with_evaluations([1.5, 1.3, 1.2, 1.25, 1.3, 1.4])),
    "zero-rate": ("not-learning", dicts(noisy([2.0] * 30, 0.1), learning_rate=0.0)),
    "zero-gradients": ("not-learning", dicts(noisy([2.0] * 30, 0.1), grad_norm=0.0)),
    "stuck-at-ln2": ("not-learning", dicts([0.6931] * 8, **{"rewards/margins": 0.0})),
    "constant-loss": ("not-learning", dicts([2.3026] * 12)),
    "repeating-loss": ("not-learning", dicts(GOOD[:7] * 3)),
    "at-chance": ("not-learning", megatron(noisy([math.log(32_000)] * 300, 0.01))),
    "no-reward-signal": ("not-learning", dicts([0.0] * 60, reward=0.0, reward_std=0.0) + SUMMARY),
    "reward-collapse": (
        "divergence",
        dicts([0.01] * 100, reward=noisy([0.5 + at / 80 for at in range(80)] + [0] * 20, 0.05)),
    ),
}
WELL = {
    "passing-nan": dicts([*GOOD[:30], NAN, *GOOD[30:]]),
    "gradient-norm": dicts(GOOD, grad_norm=[NAN, NAN] + [0.5] * 58),
    "rounded-to-zero": dicts([round(0.5**at, 4) for at in range(30)]),
    "spikes": dicts([*GOOD[:30], 9.0, 4.0, *GOOD[30:]]),
    "loss-flat": dicts(noisy([1.0] * 60, 0.1)),
    "plateau": dicts(falling(30) + noisy([1.0] * 60, 0.05)),
    "rising-tail": dicts(falling(90, noise=0.01) + noisy([1.15] * 10, 0.01)),
    "oscillation": dicts([1.5 + 0.3 * (-1) ** at - at / 500 for at in range(80)]),
    "evaluation": with_evaluations([1.5, 1.3, 1.2, 1.21, 1.23, 1.22]),
    "reinforcement": dicts([round(at**2 / 4000, 4) for at in range(60)]),
    "reward-rises": dicts([0.0] * 60, reward=noisy([at / 30 for at in range(60)], 0.2), reward_std=0.3),
    "margin-grows": dicts([0.6931, *noisy([0.69] * 39, 0.02)], **{"rewards/margins": [at / 40 for at in range(40)]}),
    "accuracy": dicts(GOOD, mean_token_accuracy=[0.5 + at / 200 for at in range(60)]),
    "gradients-grow": dicts(GOOD, grad_norm=[0.5] * 50 + [30.0] * 10),
    "scheduler-stuck": "lr_scheduler_type=cosine\n" + BANNER + dicts(GOOD, learning_rate=2e-4, step=list(range(1, 61))),
    "slowing": timed(noisy([1.0] * 30 + [2.0] * 30, 0.02)),
    "step-time": timed([30.0 if at % 20 == 0 else 1.0 for at in range(60)]),
    "accidental-full-finetune": "lora_rank: 8\n" + BANNER.replace("20,000,000 of", "1,000,000,000 of") + dicts(GOOD),
    "full-finetune": BANNER.replace("20,000,000 of", "1,000,000,000 of") + dicts(GOOD),
    "idle-devices": "Tesla T4. Num GPUs = 2. Max memory: 14.7 GB.\n" + BANNER + dicts(GOOD),
    "little-headroom": "Max memory = 10.0 GB.\n" + dicts(GOOD) + "Peak reserved memory = 9.8 GB.\n",
    "stopped-early": BANNER + dicts(GOOD[:30]) + "TrainOutput(global_step=30, training_loss=1.6, metrics={})\n",
}


@pytest.mark.parametrize("name", SICK)
def test_a_sick_run_is_given_its_cause(name):
    cause, text = SICK[name]
    report = report_of(text)
    assert (report.verdict, report.cause, report.lead.id) == ("sick", cause, name)
    assert report.lead.place.quote in text
    assert report.next_action.render("zh")


@pytest.mark.parametrize("name", WELL)
def test_a_near_miss_is_shown_but_stays_healthy(name):
    report = report_of(WELL[name])
    assert report.verdict == "healthy"
    assert name in ids_of(report)


def test_noisy_healthy_curves_raise_no_alarm():
    verdicts = {seed: report_of(dicts(healthy_curve(seed))).verdict for seed in range(150)}
    assert {seed: verdict for seed, verdict in verdicts.items() if verdict != "healthy"} == {}


def test_a_run_that_blew_up_at_once_is_sick_even_while_it_falls_again():
    report = report_of(dicts([0.33, 0.31, 0.38, 1.0, *(loss + 1 for loss in falling(200))]))
    assert (report.cause, report.lead.params["step"]) == ("divergence", 4)


def test_overfitting_names_the_best_checkpoint():
    assert "step 30" in report_of(SICK["overfitting"][1]).lead.params["fixes"][0].render("en")


@pytest.mark.parametrize(
    ("kind", "shape"),
    [("linear", lambda x: 1 - x), ("cosine", lambda x: (1 + math.cos(math.pi * x)) / 2), ("constant", lambda x: 1)],
)
def test_the_schedule_and_its_warm_up_are_recognised(kind, shape):
    rates = [2e-4 * (at / 5 if at < 5 else shape((at - 5) / 55)) for at in range(60)]
    report = report_of(BANNER + dicts(GOOD, learning_rate=rates))
    assert check_of(report, "schedule").params["schedule"].key == f"log_rate.kind.{kind}"
    assert check_of(report, "warm-up").params["step"] == 6


def test_the_banner_and_the_summary_are_recomputed():
    memory = "Max memory = 8.0 GB.\n3.0 GB of memory reserved.\n", "Peak reserved memory = 5.0 GB.\n"
    summary = SUMMARY.replace("'epoch'", "'total_flos': 6.24e15, 'epoch'")
    report = report_of(memory[0] + BANNER + dicts(GOOD) + summary + memory[1])
    assert check_of(report, "part-of-the-data").params["passes"] == pytest.approx(0.096)
    assert check_of(report, "batch").params["product"] == 8
    assert check_of(report, "throughput").params["implied"] == 60
    assert "20.0 s of an A100" in check_of(report, "flos").render("title", "en")
    assert check_of(report, "training-share").params["share"] == 0.25
    assert check_of(report, "headroom").params["free"] == 3


def test_expectations_are_met_missed_or_unknown():
    report = report_of(BANNER, parse_expectations("gpus=2, batch=2,lr=1e-4"))
    found = {check.params["name"]: check.id for check in report.checks if check.id.startswith("expectation")}
    assert found == {"gpus": "expectation-missed", "batch": "expectation-met", "lr": "expectation-unknown"}


@pytest.mark.parametrize("text", ["colour=2", "gpus", "gpus=two", "steps=-1", "lr=nan"])
def test_a_bad_expectation_is_refused(text):
    with pytest.raises(XpulseError, match="--expect"):
        parse_expectations(text)


def test_a_follower_is_told_of_each_warning_once():
    reader, news, told = LogReader(), News(), []
    for line in dicts([*GOOD[:25], NAN, NAN, NAN]).splitlines(keepends=True):
        reader.feed(line)
        told += [check.id for check in news.take(reader.report())]
    assert told == ["passing-nan", "nan-loss"]


@pytest.mark.parametrize(("rates", "is_quoted"), [([1e-5, 2e-5, 3e-5, 4e-5], False), ([2e-5, 4e-5, 4e-5, 3e-5], True)])
def test_a_rate_that_still_warms_up_is_not_taken_for_the_setting(rates, is_quoted):
    report = report_of(dicts([2.0, 1.9, math.nan, math.nan], learning_rate=rates))
    assert report.cause == "nan-loss"
    assert ("4e-05 → 2e-05" in report.to_json("en")["next"]) == is_quoted
