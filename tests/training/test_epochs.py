"""A log with one reading an epoch is reported by epoch."""

import pytest

from tests.training.logs import ids_of, report_of
from xpulse.model import catalogue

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
