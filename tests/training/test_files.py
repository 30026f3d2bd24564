"""Notebooks, trainer states, trackers' files, folders, several files of one job, and files that grow."""

import json
import math
import os
import re
import sqlite3
import struct
import zlib
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.training.logs import BANNER, OOM, SUMMARY, dicts, falling, losses_of, read_pasted, report_of, traceback
from xpulse.model.errors import XpulseError
from xpulse.training.files import read_paths
from xpulse.training.growing import GrowingLog
from xpulse.training.report import judge

RECORDED = Path(__file__).with_name("recorded")
TRACKERS = [RECORDED / "0.10.swanlab", RECORDED / "events.out.tfevents.1"]
TRACKED = [round(1 + 1.5 * math.exp(-step / 6) + 0.03 * math.sin(7 * step), 4) for step in range(1, 31)]
LOSSES = falling()


def notebook(*outputs):
    rows = "".join(f"<tr>\n <td>{at + 1}</td>\n <td>{loss}</td>\n</tr>\n" for at, loss in enumerate(LOSSES))
    page = (
        "<div>\n<progress value='60' max='60'></progress>\n [60/60 02:00, Epoch 0/1]\n</div>\n"
        f"<table><thead><tr>\n<th>Step</th>\n<th>Training Loss</th>\n</tr></thead><tbody>{rows}</tbody></table>"
    )
    training = [{"name": "stderr", "text": [BANNER[:30]]}, {"name": "stderr", "text": BANNER[30:]}]
    training.append({"data": {"text/html": page.splitlines(keepends=True), "text/plain": ["<HTML object>"]}})
    cells = [
        {"cell_type": "markdown", "source": OOM},
        {"cell_type": "code", "source": "", "outputs": [*training, *outputs]},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1)


def trainer_state(losses, indent=2):
    history = [{"epoch": at / 60, "loss": loss, "step": at + 1} for at, loss in enumerate(losses)]
    return json.dumps(
        {"best_metric": None, "global_step": len(losses), "log_history": history, "max_steps": 60}, indent=indent
    )


def swanlab_of_json(records):
    """After the layout of releases 0.6.8 to 0.7, with records split at the ends of blocks."""
    data = b":SWL\xd6\xe1\x01"
    for kind, content in records:
        rest, is_first = json.dumps({"model_type": kind, "data": content}).encode(), True
        while rest:
            room = -len(data) % 32768 or 32768
            if room < 7:
                data += bytes(room)
                continue
            piece, rest = rest[: room - 7], rest[room - 7 :]
            part = (2 if rest else 1) if is_first else (3 if rest else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([part]) + piece), len(piece), part) + piece
            is_first = False
    return data


def write(folder, name, text, age=0):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    os.utime(path, (2e9 - age, 2e9 - age))
    return path


def test_a_notebook_gives_its_banner_and_table():
    report = report_of(notebook())
    assert (report.verdict, report.run.finished, report.run.get("examples")) == ("healthy", True, 5000)
    assert losses_of(report) == LOSSES
    assert report.run.curve("loss").place(0).file == "train.log [2]"


def test_an_error_in_a_later_cell_does_not_undo_the_training():
    saved = json.loads(notebook())
    saved["cells"].append({"cell_type": "code", "outputs": [{"ename": "RuntimeError", "evalue": "no llama.cpp"}]})
    report = report_of(json.dumps(saved))
    assert (report.verdict, report.lead.id) == ("healthy", "error-beside-training")


def test_a_notebooks_error_is_read():
    error = {"ename": "OSError", "evalue": "[Errno 28] No space left on device", "traceback": ["\x1b[0;31m---\x1b[0m"]}
    assert report_of(notebook(error)).cause == "disk-full"


@pytest.mark.parametrize(
    "whole",
    [notebook(), trainer_state(LOSSES), trainer_state(LOSSES, indent=None)],
    ids=["notebook", "state", "minified"],
)
def test_a_cut_json_file_gives_what_it_holds(whole):
    assert losses_of(report_of(whole)) == LOSSES
    kept = losses_of(report_of(whole[: len(whole) * 2 // 3]))
    assert len(kept) > 20 and kept == LOSSES[: len(kept)]


def test_a_trainer_state_keeps_its_line_numbers_and_nans():
    text = trainer_state([*LOSSES[:30], math.nan, math.nan])
    report = report_of(text)
    assert (report.cause, report.run.get("total_steps")) == ("nan-loss", 60)
    assert "NaN" in text.splitlines()[report.lead.place.line + 1]


def test_a_trainer_state_may_have_its_numbers_in_quotes():
    report = report_of(re.sub(r": ([\d.]+)", r': "\1"', trainer_state(LOSSES)))
    assert (losses_of(report), report.run.get("total_steps")) == (LOSSES, 60)


@pytest.mark.parametrize("indent", [None, 2])
def test_the_lines_of_ms_swift_read_the_same_as_one_array(indent):
    entries = [{"loss": loss, "global_step/max_steps": f"{at + 1}/60"} for at, loss in enumerate(LOSSES)]
    last = {"train_dataset": "80.5±9.1, min=9, max=99, size=480", "log_history": [{"loss": 2.0, "step": 1}] * 2}
    report = report_of(json.dumps([*entries, last], indent=indent, ensure_ascii=False))
    assert (losses_of(report), report.run.get("examples")) == (LOSSES, 480)


@pytest.mark.parametrize("path", TRACKERS, ids=lambda path: path.name)
def test_a_trackers_own_file_is_read(path):
    run = read_paths([path])
    assert run.curve("loss").values.tolist() == TRACKED
    assert run.curve("eval_loss").steps.tolist() == [10, 20, 30]
    assert run.curve("eval_loss").values.tolist() == pytest.approx([loss + 0.1 for loss in TRACKED[9::10]])
    assert math.isnan(run.curve("grad_norm").values[0]) and run.curve("learning_rate").values[-1] == 0


def test_swanlabs_json_records_are_read_across_blocks():
    scalars = [
        ("Scalar", {"key": "train/loss", "step": at, "metric": {"data": loss}})
        for at, loss in enumerate([*falling(900), "NaN"])
    ]
    losses = read_pasted(swanlab_of_json([("Runtime", "x" * 70_000), *scalars])).curve("loss").values.tolist()
    assert losses[:-1] == falling(900) and math.isnan(losses[-1])


def old_swanlog(folder, losses, error=""):
    """After the layout of releases 0.4.8 and 0.6.1, which start a new file every 1,000 readings."""
    run = "run-20250102_030405-4b78bf68"
    for at in range(0, len(losses), 1000):
        rows = ({"index": step, "data": loss} for step, loss in enumerate(losses[at : at + 1000], at + 1))
        write(folder, f"{run}/logs/1/{at + 1000}.log", "".join(json.dumps(row) + "\n" for row in rows))
    write(folder, f"{run}/logs/0/1000.log", '{"index": 1, "data": "NaN"}\n{"index": 2, "da')
    write(folder, f"{run}/console/error.log", error)
    with closing(sqlite3.connect(folder / "runs.swanlab")) as index:
        index.executescript(f"""
            CREATE TABLE experiment AS SELECT 1 id, '{run}' run_id, {-1 if error else 1} status;
            CREATE TABLE tag (id, experiment_id, name, folder);
            INSERT INTO tag VALUES (1, 1, 'train/grad_norm', '0'), (2, 1, 'train/loss', '1'), (3, 2, 'loss', '0');
        """)
    return folder / run


def test_an_old_swanlab_run_is_read_from_any_of_its_paths(tmp_path):
    folder = old_swanlog(tmp_path, losses := falling(1200))
    for path in (tmp_path, folder, tmp_path / "runs.swanlab", folder / "logs/0/1000.log"):
        run = read_paths([path])
        assert (run.curve("loss").values.tolist(), run.finished, run.left_out) == (losses, True, ())
        assert math.isnan(run.curve("grad_norm").values[0])
    (tmp_path / "runs.swanlab").unlink()
    with pytest.raises(XpulseError, match="Copy the whole swanlog folder"):
        read_paths([folder])


def test_an_old_swanlab_run_keeps_its_error_and_an_upload_s_name_opens_nothing(tmp_path):
    folder = old_swanlog(tmp_path, LOSSES, traceback(OOM))
    report = judge(read_paths([tmp_path]))
    assert (report.cause, losses_of(report)) == ("device-oom", LOSSES)
    assert not read_pasted("hello", str(folder / "logs/1/1000.log")).is_training_log


def test_dockers_file_reads_like_the_output_in_it():
    lines = ("".join(f"step {at} loss {loss}\n" for at, loss in enumerate(LOSSES)) + traceback(OOM)).splitlines(True)
    entries = ({"log": line, "stream": "stdout", "time": "2026-01-31T08:00:00.5Z"} for line in lines)
    report = report_of("".join(json.dumps(entry) + "\n" for entry in entries))
    assert (report.cause, losses_of(report)) == ("device-oom", LOSSES)


def test_a_newer_swanlab_format_is_refused_by_name():
    with pytest.raises(XpulseError, match="format 9"):
        read_pasted(b":SWL\xd6\xe1\x09")


@given(
    st.sampled_from([*(path.read_bytes() for path in TRACKERS), notebook().encode()]),
    st.floats(0, 1),
    st.binary(max_size=6),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(data, where, junk):
    at = int(where * len(data))
    for damaged in (data[:at], data[:at] + junk + data[at + len(junk) :]):
        with suppress(XpulseError):
            assert len(judge(read_pasted(damaged)).run.training) <= 60


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("curves-match", dicts(TRACKED)),
        ("other-stops-early", dicts([*TRACKED, 1.0, 1.01])),
        ("other-steps", dicts(TRACKED, step=list(range(10, 310, 10)))),
        ("other-scale", dicts([round(4 * loss, 4) for loss in TRACKED])),
        ("averaged", dicts([round(sum(TRACKED[at : at + 5]) / 5, 4) for at in range(0, 30, 5)])),
        ("other-run", dicts(falling(30))),
    ],
    ids=lambda value: value[:18],
)
def test_a_comparison_says_how_the_curves_differ(name, ours):
    assert judge(read_pasted(ours), baseline=read_paths(TRACKERS[:1])).checks[-1].id == name


def test_slurms_two_streams_are_one_job(tmp_path):
    write(tmp_path, "slurm-6.out", dicts(falling(90, seed=3)) + SUMMARY, age=60)
    out = write(tmp_path, "slurm-7.out", dicts(LOSSES[:30]))
    err = write(tmp_path, "slurm-7.err", BANNER + traceback(OOM))
    for paths in ([out, err], [err, out], [tmp_path]):
        report = judge(read_paths(paths))
        assert (report.cause, losses_of(report), report.lead.place.file) == ("device-oom", LOSSES[:30], str(err))
        assert "Batch 2 → 1" in report.next_action.render("en")
    assert [Path(name).name for name in report.run.left_out] == ["slurm-6.out"]


def test_one_ranks_error_fails_the_job(tmp_path):
    write(tmp_path, "rank0.log", dicts(LOSSES[:31]))
    write(tmp_path, "rank1.log", dicts(falling(seed=1)[:30]) + traceback(OOM))
    assert judge(read_paths([tmp_path])).cause == "device-oom"


def test_an_output_folder_is_read_from_its_last_checkpoint(tmp_path):
    write(tmp_path, "checkpoint-9/trainer_state.json", trainer_state(LOSSES[:9]))
    write(tmp_path, "checkpoint-40/trainer_state.json", trainer_state(LOSSES[:40]))
    write(tmp_path, "checkpoint-40/merges.txt", "loss 1.0")
    (tmp_path / "checkpoint-50").mkdir()
    run = read_paths([tmp_path])
    assert (len(run.training), len(run.files), run.left_out) == (40, 1, ())


def test_a_growing_log_is_followed_across_rotation_and_truncation(tmp_path):
    text, path = dicts(LOSSES), write(tmp_path, "train.log", "")
    lines, log = text.splitlines(keepends=True), GrowingLog(str(path))
    path.write_text("".join(lines[:20])[:-30])
    assert log.poll() and not log.poll()
    path.write_text("".join(lines[:25]))
    path.rename(tmp_path / "train.log.1")
    path.write_text("".join(lines[25:40]))
    assert log.poll()
    path.write_text("".join(lines[40:]))
    log.close()
    assert log.run().curve("loss").values.tolist() == LOSSES
