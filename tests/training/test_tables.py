"""Tables of readings, as spreadsheets, pandas and trackers' export buttons save them."""

import pytest

from tests.training.logs import check_of, falling, ids_of, losses_of, read_pasted, report_of

LOSSES = falling(30)
# A heading, and a row with its position as {at}, the step as {n}, and the loss as {x} or with a decimal comma as {c}.
TABLES = {
    "plain": ("step,loss", "{n},{x}"),
    "under a title": ("My run,,\n,,\nStep,Loss (train),LR", "{n},{x},0.001"),
    "decimal commas": ("Step;Loss", "{n};{c}"),
    "empty rows": ("step,loss", "{n},{x}\n,\n,\n,\n,"),
    "other lines between": ("step,loss", "{n},{x}\nsaving\nsaved\nloading\nloaded"),
    "mostly text": ("date,run,model,host,step,loss", "2026-01-31,first,llama,gpu1,{n},{x}"),
    "chinese": ("步数,损失,学习率", "{n},{x},0.001"),
    "pandas": (",loss,step", "{at},{x},{n}"),
    "printed": ("    loss  step", "{at}  {x}  {n}"),
    "w&b chart": ('"Step","calm-sky-3 - train/loss__MIN","calm-sky-3 - train/loss"', '"{n}","0.5","{x}"'),
    "w&b history": ("_step,_timestamp,train/loss", "{n},17698464{at:02}.5,{x}"),
    "mlflow": ("run_id,key,value,step,timestamp", "a,loss,{x},{n},1769846400000\na,lr,0.1,{n},1769846400000"),
}


def table(heading, row):
    rows = (row.format(at=at, n=10 * at + 10, x=x, c=str(x).replace(".", ",")) for at, x in enumerate(LOSSES))
    return "\n".join([heading, *rows, ""])


@pytest.mark.parametrize("form", TABLES)
def test_a_table_reads_the_same_however_it_was_saved(form):
    report = report_of(table(*TABLES[form]))
    assert losses_of(report) == LOSSES
    assert report.run.steps[0].tolist() == list(range(10, 310, 10))
    assert "unreadable-cells" not in ids_of(report)


def test_rows_of_validation_are_not_the_training_curve():
    run = read_pasted(table("phase,step,loss", "train,{n},{x}\nval,{n},3.5"))
    assert (run.curve("loss").values.tolist(), run.curve("eval_loss").values.tolist()) == (LOSSES, [3.5] * 30)


@pytest.mark.parametrize(("tag", "counts"), [("train_loss", (30, 0)), ("eval_loss", (0, 30)), ("accuracy", (0, 0))])
def test_tensorboard_s_export_is_named_by_its_file(tag, counts):
    run = read_pasted(table("Wall time,Step,Value", "1769846400.5,{n},{x}"), f"run-a-tag-{tag}.csv")
    assert (len(run.training), len(run.evaluation)) == counts


@pytest.mark.parametrize(("row", "kept"), [("#REF!,1.5,0.1", 30), ("310,about 1,0.1", 30), ("310,1.0,#DIV/0!", 31)])
def test_an_unreadable_cell_is_named_with_its_line(row, kept):
    report = report_of(table("step,loss,lr", "{n},{x},0.1") + row + "\n")
    assert (len(losses_of(report)), check_of(report, "unreadable-cells").place.line) == (kept, 32)


def test_prose_about_the_loss_is_no_heading():
    assert not report_of("print the loss each step\n1 2\nwe saw 3 of 4\nloss, step by step\n5,6\n").run.is_training_log
