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


def beside(losses, layout, values):
    rows = enumerate(zip(losses, values, strict=True), 1)
    return "".join(f"step {10 * at} loss {loss} {layout.format(value)}\n" for at, (loss, value) in rows)


def ramp(first, last, noise):
    return noisy([first + (last - first) * at / 99 for at in range(100)], noise)


STUCK = {
    "three epochs": trainer(FLAT),
    "one long epoch": trainer(FLAT, every=20, epochs=1),
    "a plain loop": plain(FLAT),
    "a measure that is flat too": beside(FLAT, "mAP: {}", ramp(0.3, 0.3, 0.01)),
    "an accuracy that falls": beside(FLAT, "Acc@1 {}", ramp(70, 66, 0.1)),
    "only the clock and the rate move": beside(FLAT, "time {0} | lr {0} | mem: {0} | took {0}s", ramp(9, 1, 0.01)),
    "only a counter moves": beside(FLAT, "images {}", range(100)),
    "the same loss, averaged": beside(FLAT, "avg_loss {0} val_loss {0}", FLAT),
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
    "a measure rises": beside(FLAT, "mAP: {}", ramp(0.3, 0.5, 0.01)),
    "a measure falls": beside(FLAT, "wer={}%", ramp(20, 9, 0.3)),
    "a measure in a dict": "".join(
        f"{{'loss': {loss}, 'step': {10 * at + 10}, 'psnr': {28 + at / 30}}}\n" for at, loss in enumerate(FLAT)
    ),
    "a GAN": plain(FLAT).replace("loss", "[D loss:").replace("\n", "] [G loss: 0.7]\n"),
    "a GAN with a total": beside(FLAT, "d_loss {0} g_loss {0}", FLAT),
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


@pytest.mark.parametrize("losses", [ramp(0.05, 0.6, 0.01), ramp(-0.5, -240, 1), FLAT])
@pytest.mark.parametrize("name", ["episode_return", "Episode Reward:", "rollout/ep_rew_mean", "avg_return", "score"])
def test_a_run_with_an_episodes_return_is_judged_by_it(name, losses):
    report = report_of(beside(losses, name + " {}", ramp(0, 600, 10)))
    assert (report.run.objective, report.verdict, report.lead) == ("reinforcement", "healthy", None)
    assert "reward-rises" in ids_of(report)


def test_a_return_in_a_table_counts_and_may_collapse():
    returns = noisy([100] * 20 + [500] * 60 + [10] * 20, 5)
    rows = "".join(f"{at},{loss},{value}\n" for at, (loss, value) in enumerate(zip(FLAT, returns, strict=True)))
    assert report_of("step,loss,episodic_return\n" + rows).lead.id == "reward-collapse"


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("f1_score", 5, 900), ("F1 score", 5, 900), ("score", 40, 90), ("score", 900, 200), ("reward_loss", 1, 9)],
)
def test_a_supervised_score_does_not_excuse_a_divergence(name, first, last):
    report = report_of(beside(ramp(0.05, 0.6, 0.01), name + " {}", ramp(first, last, 1)))
    assert (report.run.objective, report.cause) == ("supervised", "divergence")


def test_a_reward_model_is_supervised():
    assert report_of(trainer(FLAT, mean_reward=0.3, margin=0.1)).run.objective == "supervised"
