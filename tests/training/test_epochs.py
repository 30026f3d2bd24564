"""A log with one reading an epoch is reported by epoch."""

import pytest

from tests.training.logs import ids_of, report_of
from xpulse.model import catalogue
from xpulse.training.report import judge

ROWS = [(1.5, 1.2), (0.75, 1.0), (0.5, 1.1), (0.4, 1.4), (0.3, 1.8), (0.25, 2.2)]
LINE = "Epoch {n}/30 - train_loss: {loss} - val_loss: {held}\n"


def log(layout, numbers=range(1, 7), heading=""):
    rows = zip(numbers, ROWS, strict=True)
    return heading + "".join(layout.format(n=n, loss=loss, held=held) for n, (loss, held) in rows)


@pytest.mark.parametrize(
    ("text", "epoch"),
    [
        (log(LINE), 2),
        (log(LINE, range(6)), 1),
        (log(LINE, range(5, 35, 5)), 10),
        (log("Epoch {n}/30\nTrain Loss: {loss} Acc: 0.8\nVal Loss: {held} Acc: 0.7\n"), 2),
        (log("{n}\t{loss}\t{held}\n", heading="Epoch\tTraining Loss\tValidation Loss\n"), 2),
    ],
)
def test_the_best_epoch_is_named_as_the_log_numbers_it(text, epoch):
    report = report_of(text)
    answer = report.to_json("en")
    assert answer["headline"].endswith(f"overfits after epoch {epoch}")
    assert f"checkpoint of epoch {epoch}." in answer["next"]
    assert f"第 {epoch} 轮" in report.to_json("zh")["findings"][0]["title"]
    assert "steps-counted" not in ids_of(report)
    assert (answer["steps"], report.lead.params["step"], report.lead.place.step) == ("counted", 2, 2)


@pytest.mark.parametrize("text", [log(LINE, (1, 1, 1, 2, 2, 2)), log("step {n} " + LINE)])
def test_a_log_with_steps_or_several_readings_an_epoch_is_not(text):
    assert "epoch" not in report_of(text).headline.render("en")


@pytest.mark.parametrize("area", ["log", "log_loss", "log_metrics", "log_rate", "log_fixes"])
def test_every_sentence_that_names_a_step_can_name_an_epoch(area):
    entries = catalogue.entries(area)
    assert [
        name for name, texts in entries.items() if "{step:" in texts["en"] and f"{name}_by_epoch" not in entries
    ] == []


def decay(every, last=200, rate=0.98):
    return "".join(f"Epoch [{n}/200], Loss: {0.1 + rate**n:.4f}\n" for n in range(every, last + 1, every))


def compared(ours, theirs):
    return judge(report_of(ours).run, baseline=report_of(theirs).run).checks[-1]


@pytest.mark.parametrize(("ours", "theirs"), [(5, 1), (1, 5), (2, 5), (1, 7)])
def test_one_curve_printed_at_two_intervals_matches(ours, theirs):
    assert compared(decay(ours), decay(theirs)).id == "curves-match"


def test_curves_that_differ_are_compared_at_an_epoch():
    assert compared(decay(5), decay(1, last=100)).render("title", "en").endswith("stops at epoch 100")
    assert "Near epoch 200" in compared(decay(5), decay(1, rate=0.99)).render("evidence", "en")


def keras(bar="[======] - 4s 2ms/step"):
    return log("Epoch {n}/6\n1875/1875 " + bar + " - loss: {loss} - accuracy: 0.9\n")


def batches(last, layout="Epoch [{}/3], Step [{}/600], Loss: 0.{}\n"):
    steps = [(epoch, step) for epoch in (1, 2, 3) for step in range(100, 700, 100) if epoch < 3 or step <= last]
    return "".join(layout.format(epoch, step, 900 - at) for at, (epoch, step) in enumerate(steps))


@pytest.mark.parametrize("text", [decay(5), decay(20), keras(), batches(600), log("Epoch {n}/6\nLoss: {loss}\n")])
def test_a_log_that_completes_its_last_epoch_has_finished(text):
    answer = report_of(text).to_json("en")
    assert (answer["finished"], answer["verdict"]) == (True, "healthy")
    assert answer["next"].startswith("Try the model on data")


@pytest.mark.parametrize(
    "text",
    [
        decay(5, last=195),
        keras().rpartition("1875/1875")[0],
        keras().rpartition("1875/1875")[0] + " 900/1875 [==>...] - ETA: 2s - loss: 0.25\n",
        keras() + "Epoch 1/6\n",
        batches(500),
        batches(100, "Epoch {}/3 step {} loss 0.{}\n"),
        batches(100, "Epoch {0}/3 loss 0.{2}\n"),
        log("Fold 1/5 Epoch {n}/6 loss {loss}\n"),
    ],
)
def test_one_that_has_more_to_do_has_not(text):
    assert not report_of(text).run.finished


@pytest.mark.parametrize("bar", ["[======] - 4s 2ms/step", "━━━━━━ 4s 2ms/step", "- 4s"])
def test_keras_is_named(bar):
    run = report_of(keras(bar)).run
    assert (run.framework, run.finished) == ("keras", True)
    assert report_of(batches(600)).run.framework == "pytorch"
