"""A loss that never moves, or that runs away below zero, and the healthy runs that look like them."""

import math
import random

import pytest

from tests.training.logs import check_of, dicts, ids_of, report_of
from tests.training.test_checks import megatron, noisy

FLAT = noisy([2.0] * 100, 0.05)


def trainer(losses, every=10, epochs=3, first_step=0, **more):
    last = first_step + every * len(losses)
    steps = range(first_step + every, last + 1, every)
    rows = (
        {"loss": loss, "step": step, "epoch": round(epochs * step / last, 2), **more}
        for loss, step in zip(losses, steps, strict=True)
    )
    return "".join(f"{row}\n" for row in rows)


def plain(losses, every=10):
    return "".join(f"step {every * (at + 1)} loss {loss}\n" for at, loss in enumerate(losses))


STUCK = {
    "three epochs": trainer(FLAT),
    "one long epoch": trainer(FLAT, every=20, epochs=1),
    "a plain loop": plain(FLAT),
    "pre-training from scratch": megatron(noisy([7.5] * 1000, 0.05)),
}
FLAT_BUT_WELL = {
    "short": trainer(FLAT, every=1),
    "resumed": "Resuming from checkpoint-500\n" + trainer(FLAT),
    "a late stretch": trainer(FLAT, first_step=5000),
    "continued pre-training": megatron(noisy([2.0] * 1000, 0.05)),
    "a tuned model on fresh data": trainer(FLAT, epochs=0.3),
    "fell at once": trainer([2.6, *FLAT]),
    "fell inside the first reading": plain(FLAT, every=500),
    "the evaluation improves": trainer(FLAT[:50], every=20).join(
        f"{{'eval_loss': {loss}, 'step': {step}}}\n" for loss, step in ((2.1, 0), (2.0, 1000))
    ),
    "diffusion": trainer([abs(loss) for loss in noisy([0.15] * 5000, 0.08)], every=1),
    "reinforcement": trainer(FLAT, reward=1.0),
    "preference": trainer(FLAT, **{"rewards/margins": 0.1}),
}


@pytest.mark.parametrize("name", STUCK)
def test_a_long_flat_run_is_warned_of_in_the_headline(name):
    report = report_of(STUCK[name])
    assert (report.verdict, report.lead.id) == ("healthy", "never-fell")


@pytest.mark.parametrize("name", FLAT_BUT_WELL)
def test_a_run_with_a_reason_to_be_flat_is_not(name):
    report = report_of(FLAT_BUT_WELL[name])
    assert (report.verdict, report.lead) == ("healthy", None)


def test_the_loss_of_a_blind_guess_is_named():
    assert "ln 10" in report_of(trainer(noisy([math.log(10)] * 100, 0.01))).next_action.render("en")
    assert "ln " not in report_of(trainer(FLAT)).next_action.render("en")


def test_a_rise_is_not_called_a_negative_drop():
    report = report_of(dicts([1.0] * 5 + [1.01] * 10 + [0.99] * 8 + [1.02] * 7))
    assert "up 0.01, down 0.02, up 0.03" in check_of(report, "loss-flat").render("evidence", "en")


@pytest.mark.parametrize("first", [0.7, 0.0])
@pytest.mark.parametrize("power", [1, 2])
def test_a_loss_that_runs_away_below_zero_is_a_warning(first, power):
    report = report_of(dicts([first, *noisy([-3.0 * at**power for at in range(1, 30)], 0.5)]))
    assert (report.run.objective, report.lead.id) == ("supervised", "runs-below-zero")
    assert "loss-falls" not in ids_of(report)


@pytest.mark.parametrize(
    "losses",
    [
        [round(1 - 900 * (1 - math.exp(-at / 30)), 2) for at in range(60)],  # a flow, summed over its dimensions
        [round(1.4 - at / 12, 3) for at in range(60)],  # a Gaussian likelihood, early on
        [500.0 - 20 * at for at in range(60)],
    ],
)
def test_a_likelihood_may_be_negative(losses):
    assert report_of(dicts(losses)).lead is None


@pytest.mark.parametrize("scale", [0.02, 1, 50])
def test_a_policy_loss_that_hovers_around_zero_is_still_reinforcement(scale):
    for seed in range(20):
        chance = random.Random(seed)
        run = report_of(dicts([0.0, *(round(chance.gauss(-0.3, 1) * scale, 4) for _ in range(30))])).run
        assert run.objective == "reinforcement"
