"""Each trainer's lines, clean and as they reach a file."""

# ruff: noqa: E501  (log lines are kept whole)
import gzip
import json
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.training.logs import BANNER, OOM, SUMMARY, check_of, dicts, falling, ids_of, losses_of, report_of, traceback
from xpulse.formats.json_text import dumps
from xpulse.training.reader import LogReader

# Each layout takes the step as {n}, the step from 0 as {m}, and the loss as {x}.
LAYOUTS = [
    ("pytorch", "Step {n} | Loss: {x} | LR: 2.00e-04 | Runtime: 0:00:{n:02} | Total Steps: 30"),
    ("hf-trainer", "{{'loss': '{x}', 'grad_norm': '9.245e+04', 'learning_rate': '0.0002', 'epoch': '0.{n:02}'}}"),
    ("hf-trainer", " 10%|█    | {n}/30 [00:{n:02}<00:20,  1.0s/it]\r   \r{{'loss': {x}, 'grad_norm': tensor(1.5, device='cuda:0'), 'learning_rate': 1e-05, 'epoch': 0.0}}"),
    ("hf-trainer", "2025-01-02 03:04:{n:02},120 - INFO - Step {n}: {{'loss': {x}, 'learning_rate': 1e-05, 'epoch': 0.{n:02}}}"),
    ("llama-factory", '{{"current_steps": {n}, "total_steps": 30, "loss": {x}, "eval_loss": null, "reward": null, "learning_rate": 5e-05, "epoch": 0.01, "percentage": 3.3, "elapsed_time": "0:00:{n:02}", "remaining_time": "1 day, 2:00:00"}}'),
    ("llama-factory", "[INFO|2025-01-02 03:04:05] llamafactory.train.callbacks:143 >> {{'loss': {x}, 'learning_rate': 4.9999e-05, 'epoch': 0.{n:02}, 'throughput': 900.10}}\n{{'loss': {x}, 'grad_norm': 0.7, 'learning_rate': 4.99991e-05, 'epoch': 0.{n:02}}}"),
    ("ms-swift", "{{'loss': {x}, 'acc': 0.6, 'grad_norm': 1.2, 'learning_rate': 1e-05, 'memory(GiB)': 20.5, 'train_speed(iter/s)': 0.2, 'epoch': 0.01, 'global_step/max_steps': '{n}/30', 'percentage': '3.33%', 'elapsed_time': '{n}s', 'remaining_time': '1m 2s'}}"),
    ("hf-trainer", '{{"loss": {x}, "acc": 0.6, "learning_rate": 1e-05, "epoch": 0.01, "global_step": {n}}}'),
    ("megatron", " [2025-01-02 03:04:05] iteration {n:8}/      30 | consumed samples: 64 | elapsed time per iteration (ms): 900.1 | learning rate: 1.0E-04 | global batch size:    64 | lm loss: {x:E} | load_balancing_loss: 1.0E+00 | loss scale: 1.0 | grad norm: 0.9 | number of skipped iterations:   0 | number of nan iterations:   0 |"),
    ("megatron", "node1:  iteration {n:8}/      30 | elapsed time per iteration (ms): 900.1 | learning rate 1.000E-04 | lm loss {x:E} | loss scale 65536.0 |"),
    ("megatron", "Training epoch 0, iteration {m}/29 | lr: 1e-05 | global_batch_size: 8 | global_step: {n} | reduced_train_loss: {x} | train_step_timing in s: 1.2"),
    ("torchtitan", "[rank0]:[titan] 2025-01-02 03:04:05,678 - root - INFO - \x1b[31mstep: {n:2}  \x1b[32mloss: {x:7.4f}  \x1b[33mgrad_norm:  1.2000  memory: 30.05GiB(95.84%)  tps: 49,412  tflops: 12.50  mfu: N/A\x1b[39m"),
    ("torchtitan", "[rank0]:2024-05-02 03:04:05,678 - root - INFO - step: {n:2}  loss: {x:7.4f}  memory:  9.05GiB(9.50%)  wps: 1,412  mfu: 5.10%"),
    ("lightning", "Epoch 0:  10%|█   | {n}/30 [00:{n:02}<00:20,  1.00it/s, v_num=0, train_loss_step={x}, val_loss=2.5]"),
    ("lightning", "Epoch 0/9 ━━━━━╺━━━━ {n}/30 0:00:{n:02} • 0:00:20 1.00it/s v_num: 0.000 train_loss: {x}"),
    ("nanogpt", "iter {n}: loss {x}, time 1099.34ms, mfu -100.00%"),
    ("nanogpt", "iter {n}: loss {x}, time 1099.34ms"),
    (None, "iter {n} step {n}: loss {x}, iter time: 250.10ms (optimizer.step)"),
    (None, "{n} | loss {x} | lr 5.000000e-04 | 120.10ms | mfu 3.10%"),
    (None, "step {n:5d} | loss: {x} | lr 6.0000e-04 | norm: 1.2000 | dt: 500.00ms | tok/sec: 100000.00"),
    (None, "step {n:4d}/30 | loss {x} (+nanz)| norm 1.2 (+nanz)| lr 1.00e-04 | 300.00 ms"),
    (None, "step:{n}/30 train_loss:{x} train_time:500ms step_avg:nanms"),
    (None, "Epoch 1 | iter {n} step {n} | loss train: {x}, val: n/a | iter time: 120.00 ms (step)"),
    (None, "Epoch: 0, Step: {n}, Rank: 0, loss = {x}"),
    (None, "Epoch [1/3], Step [{n}/30], Loss: {x}, Accuracy: 81.50%"),
    (None, "Train Epoch: 1 [{n}/30 (10%)]\tLoss: {x}"),
    (None, "Epoch:[1/2]({n}/30) loss:{x} lr:0.000550000000 epoch_Time:6.0min:"),
    (None, "Epoch: [0][{n}/30]\tTime 0.3 (0.4)\tLoss {x} (2.1000)\tAcc@1 10.0 (9.0)"),
    (None, "2025/01/02 03:04:05 - mmengine - INFO - Iter(train) [ {n}/30]  lr: 1.7590e-04  eta: 1:25:37  time: 2.5  memory: 15266  loss: {x}"),
    (None, "Steps:  10%|█    | {n}/30 [00:{n:02}<00:20,  1.0s/it, lr=0.0001, step_loss={x}]"),
    (None, "1|{n}|Loss: {x}:  10%|█    | {n}/30 [00:{n:02}<00:20,  1.0s/it]"),
    (None, "Epoch {n}/30\n1/1 [==============================] - 2s 20ms/step - loss: {x} - accuracy: 0.8 - val_loss: 1.5"),
    (None, "Epoch {n}: train_loss={x} val_loss=1.5000 val_acc=0.80"),
    (None, "step\xa0{n}\u3000loss\xa0{x}"),
    (None, "第 {n} 步，损失：{x}，准确率：0.81"),
    (None, "epoch: 1 step: {n}, loss is {x}"),
    (None, "step:{n} - actor/pg_loss:0.010 - train/loss:{x} - train/lr(1e-3):0.010"),
]  # fmt: skip


@pytest.mark.parametrize(("framework", "layout"), LAYOUTS)
def test_a_layout_gives_each_loss_once(framework, layout):
    losses = falling(30)
    report = report_of("".join(layout.format(n=at + 1, m=at, x=loss) + "\n" for at, loss in enumerate(losses)))
    assert losses_of(report) == pytest.approx(losses)
    assert report.run.steps[0].tolist() == list(range(1, 31))
    assert report.verdict == "healthy"
    assert framework in (None, report.run.framework)


def test_decimal_commas_are_read_as_points():
    text = "".join(f"step {at + 1}, loss: {loss}, lr: 2.5e-04\n" for at, loss in enumerate(falling(30)))
    report = report_of(text.replace(".", ","))
    assert losses_of(report) == pytest.approx(falling(30))
    assert set(report.run.curve("learning_rate").values) == {2.5e-4}


def test_ranks_that_each_print_a_loss_give_one_curve():
    lines = (
        f"Epoch: 0, Step: {n}, Rank: {rank}, loss = {x + rank / 10}\n"
        for n, x in enumerate(falling())
        for rank in (1, 0)
    )
    assert losses_of(report_of("".join(lines))) == pytest.approx(falling())


@pytest.mark.parametrize(
    "banner",
    [
        BANNER,
        BANNER.replace("0 of 1,", "0/1,"),
        " ".join(BANNER.split()) + "\n",
        "==((====))==  Unsloth - 2x faster free finetuning | Num GPUs = 1\nNum examples = 5,000 | Num Epochs = 1\n"
        "Batch size per device = 2 | Gradient Accumulation steps = 4\nTotal batch size = 8 | Total steps = 60\n"
        "Number of trainable parameters = 20,000,000\n",
        "***** Running training *****\n  Num examples = 5000\n  Num Epochs = 1\n  Instantaneous batch size per device = 2\n"
        "  Total train batch size (w. parallel, distributed & accumulation) = 8\n  Gradient Accumulation steps = 4\n"
        "  Total optimization steps = 60\n  Number of trainable parameters = 20000000\n"
        "***** Running Evaluation *****\n  Num examples = 7\n",
    ],
)
def test_every_banner_gives_the_set_up(banner):
    config = report_of(banner).to_json("en")["config"]
    wanted = {"examples": 5000, "epochs": 1, "total_steps": 60, "batch_size": 2, "grad_accum": 4, "total_batch": 8}
    assert config.items() >= (wanted | {"trainable_params": 20_000_000}).items()


RUN = BANNER + "加载完成\n" + dicts(falling()) + SUMMARY
SAVED_AS = {
    "crlf": RUN.replace("\n", "\r\n").encode(),
    "cr": RUN.replace("\n", "\r").encode(),
    "bom": RUN.encode("utf-8-sig"),
    "utf-16": RUN.encode("utf-16"),
    "gbk": RUN.encode("gbk"),
    "gzip": gzip.compress(RUN.encode()),
    "colour": re.sub(r"(?m)^(.+)$", "\x1b[1;32m\\1\x1b[0m", RUN),
    "ranks": re.sub(r"(?m)^", "[rank0]:[rank0]: ", RUN),
    "timestamps": re.sub(r"(?m)^", "2025-01-02T03:04:05.123456789Z stdout F ", RUN),
    "one line": RUN.replace("\n", " "),
    "no breaks": RUN.replace("\n", ""),
    "no-break spaces": RUN.replace(" ", "\xa0"),
    "cut": RUN + "{'loss': 1.2",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_log_reads_the_same_however_it_was_saved(form):
    report = report_of(SAVED_AS[form])
    assert losses_of(report) == falling()
    assert (report.verdict, report.run.finished, report.run.get("total_batch")) == ("healthy", True, 8)


def test_a_cut_gzip_file_gives_what_it_holds_and_says_so():
    report = report_of(SAVED_AS["gzip"][:-200])
    assert 20 < len(losses_of(report)) < 60 and "file-damaged" in ids_of(report)


@pytest.mark.parametrize("written", ["2026-01-31 08:00:00Z", "2026/01/31 16:00:00,000+08:00"])
def test_a_line_s_time_is_its_reading_s(written):
    assert report_of(f"{written} step 1 loss 2.5\n").run.curve("time").values.tolist() == [1_769_846_400]


@given(st.lists(st.integers(0, len(RUN)), max_size=8))
def test_where_a_log_is_cut_into_pieces_changes_nothing(cuts):
    reader = LogReader("train.log")
    edges = [0, *sorted(cuts), len(RUN)]
    for start, end in pairwise(edges):
        reader.feed(RUN[start:end])
    reader.close()
    assert losses_of(reader.report()) == falling()
    assert reader.run().curve("loss").place(-1).line == 66


SAMPLES = [*(RUN[:900] + SUMMARY + traceback(OOM)).split("\n"), *(text.format(n=3, m=2, x=1.5) for _, text in LAYOUTS)]
ODD_NUMBERS = ["0", "-1", "nan", "inf", "1e308", "1e-320", "99999999999999999999", "", "0.5", "7"]


@given(st.lists(st.sampled_from(SAMPLES), max_size=40), st.randoms(use_true_random=True))
def test_no_mixture_of_lines_and_odd_numbers_breaks_the_report(lines, chance):
    def odd(found):
        return chance.choice(ODD_NUMBERS) if chance.random() < 0.25 else found[0]

    report = report_of(re.sub(r"\d[\d.,]*", odd, "\n".join(lines)))
    assert json.loads(dumps(report.to_json("zh")))["verdict"] in ("healthy", "sick", "failed", "unclear")


def test_the_last_of_several_launches_is_judged():
    report = report_of(BANNER + dicts(falling(9)) + traceback(OOM) + RUN)
    assert (report.verdict, report.run.launch, losses_of(report)) == ("healthy", 2, falling())
    assert "device-oom" in check_of(report, "several-launches").render("evidence", "en")


def test_steps_that_the_console_omits_are_worked_out_or_said_to_be_counted():
    readings = "".join(f"{{'loss': {loss}, 'epoch': {(at + 1) / 20}}}\n" for at, loss in enumerate(falling()))
    summary = "{'train_runtime': 1200.0, 'train_steps_per_second': 0.5, 'epoch': 3.0}\n"
    assert report_of(readings + summary).run.steps[0].tolist() == list(range(10, 610, 10))
    assert "steps-counted" in ids_of(report_of(readings))


def test_a_table_pasted_from_a_notebook():
    rows = "".join(f"{10 * at + 10}\t{loss}\t{loss + 0.1:.4f}\n" for at, loss in enumerate(falling(25)))
    report = report_of(f" [250/250 08:20, Epoch 1/1]\nStep\tTraining Loss\tValidation Loss\n{rows}")
    assert losses_of(report) == falling(25)
    assert report.run.finished and len(report.run.evaluation) == 25


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Dear all, the loss of 3 ships was a step back.\n",
        "GET /index.html 200\nERROR could not open the database\n",
        "5 packets transmitted, 5 received, 0% packet loss, time 4005ms\n",
        traceback("KeyError: 'user'").replace("train", "serve"),
    ],
)
def test_other_text_is_unclear_and_says_what_was_looked_for(text):
    report = report_of(text)
    assert (report.verdict, ids_of(report)) == ("unclear", {"no-training-log"})
    assert "Megatron" in report.lead.render("evidence", "en")


def test_thinning_keeps_the_ends_a_spike_and_a_nan():
    losses = falling(20_000, noise=0.01)
    losses[7001], losses[15_003] = 9.5, float("nan")
    reader = LogReader(max_points=200)
    lines = [f"iter {at}: loss {loss:.4f}, time 100.00ms, mfu 10.00%\n" for at, loss in enumerate(losses)]
    for start in range(0, len(lines), 1000):
        reader.feed("".join(lines[start : start + 1000]), backlog=True)
    reader.close()
    answer = json.loads(dumps(reader.report().to_json("en")))
    kept = {point["step"]: point["loss"] for point in answer["points"]}
    assert answer["thinned"] and len(kept) <= 201
    assert [kept[step] for step in (0, 7001, 15_003, 19_999)] == [losses[0], 9.5, "nan", losses[-1]]
    assert reader.run().training.seen == 20_000
