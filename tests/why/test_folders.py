"""`xpulse why DIR`: simulated incidents, the reference cases, and folders that hold little."""

import gzip
import itertools
import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import SHARED, needs_shared, xpulse
from xpulse import simulation
from xpulse.diagnosis import causes
from xpulse.diagnosis.engine import diagnose
from xpulse.diagnosis.folder import read_folder, tracks, unpacking
from xpulse.diagnosis.folder.bulk import in_bulk
from xpulse.diagnosis.folder.columns import by_rows
from xpulse.diagnosis.server_findings import Profiled, ServerFindings
from xpulse.model.errors import XpulseError
from xpulse.simulation.incidents import FAULTS, write_incident
from xpulse.traces.analysis import analyse


@pytest.mark.parametrize("fault", FAULTS)
def test_each_cause_is_named_with_its_place(tmp_path, fault):
    answer = write_incident(tmp_path, fault, 1, is_hard=False)
    verdict = diagnose(read_folder(tmp_path))
    assert (verdict.cause, verdict.place.node) == (answer.cause, answer.node)
    assert answer.device in (None, verdict.place.device)
    assert verdict.is_simulated
    assert verdict.cause in (None, *(cause for file in causes.all_files() for cause in causes.named_by(file)))
    assert all("{" not in verdict.to_json(language)["headline"] for language in ("en", "zh"))


@pytest.mark.parametrize("seed", range(2, 8))
def test_old_faults_checkpoints_and_warm_cards_are_no_cause(tmp_path, seed):
    write_incident(tmp_path, "nothing", seed)
    verdict = diagnose(read_folder(tmp_path))
    assert not verdict.is_bad_news and "Xid" not in verdict.headline.render("en")


@needs_shared
def test_the_reference_cases():
    def judged(area):
        paths = sorted((SHARED / "data" / area).glob("*.expected.json"))
        assert paths
        for path in paths[::3]:
            yield diagnose(read_folder(path.with_name(path.name.partition(".")[0]))), json.loads(path.read_text())

    for verdict, expected in judged("incidents"):
        assert verdict.cause in (expected["cause"], *expected.get("also", ()))
    for verdict, expected in judged("hangs"):
        assert set(expected["must_name"]) <= set(verdict.ranks) <= set(expected["injected"])


def test_the_terminal_and_the_report_lead_with_the_answer(tmp_path, page):
    answer = write_incident(folder := tmp_path / "incident", "thermal-throttling", 1, is_hard=False)
    done = xpulse("why", folder, "--html", report := tmp_path / "why.html")
    assert done.returncode == 1
    assert f"thermal-throttling · {answer.node} card {answer.device}" in done.stdout
    page.goto(report.as_uri())
    assert f"{answer.device} on {answer.node}" in page.inner_text("[data-verdict=sick] h1")
    page.wait_for_selector(".plot-container")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bundle_s_findings_on_profiles_give_a_cause_and_damaged_ones_are_named(tmp_path, encoding):
    slow = analyse(Path(simulation.__file__).with_name("recordings") / "slow-loader.json.gz")
    text = ServerFindings(profiles=[Profiled("rank 3", 3, slow.findings)]).text()
    (tmp_path / "findings.json").write_text(text, encoding)
    (tmp_path / "cut.json").write_text(text[:200], encoding)
    (tmp_path / "newer.json").write_text(text.replace("slow-dataloader", "slow-teleport"), encoding)
    verdict = diagnose(read_folder(tmp_path))
    assert (verdict.cause, verdict.place.rank) == ("slow-dataloader", 3)
    assert verdict.ruled_out == ()
    assert verdict.lead.finding.render("evidence", "zh") == slow.findings[0].render("evidence", "zh")
    refused = [Path(note.params["path"]).name for note in verdict.unseen if note.key == "why.unseen.bad_findings"]
    assert refused == ["cut.json", "newer.json"]


@pytest.mark.parametrize(("evaluated", "is_warned"), [("nan", True), ("1.2", False)])
def test_a_warning_about_the_loss_leads_a_healthy_verdict(tmp_path, evaluated, is_warned):
    lines = [f"{{'loss': {3 - step / 20}, 'epoch': {step / 10}}}" for step in range(1, 31)]
    (tmp_path / "train.log").write_text("\n".join([*lines, f"{{'eval_loss': {evaluated}, 'epoch': 3.0}}\n"]))
    verdict = diagnose(read_folder(tmp_path)).to_json("en")
    assert verdict["verdict"] == "healthy"
    assert ("NaN" in verdict["headline"], "bad loss" not in verdict["ruled_out"]) == (is_warned, is_warned)


@pytest.mark.parametrize(
    ("lasts_s", "latency_ms", "verdict", "said"),
    [(90, 80, "unclear", "could be a checkpoint"), (400, 80, "sick", "NFS"), (90, 2, "unclear", "Nothing that was")],
)
def test_storage_that_has_just_slowed_is_neither_blamed_nor_ruled_out(tmp_path, lasts_s, latency_ms, verdict, said):
    rows = ["time,node,device,power_w,utilization_pct,nfs_latency_ms"]
    for second in range(0, 1200 + lasts_s, 3):
        time, (card, latency) = 1_767_225_600 + second, ("350,95", 2) if second < 1200 else ("250,60", latency_ms)
        rows += [f"{time},a,0,{card},", f"{time},a,,,,{latency}"]
    (tmp_path / "cards.csv").write_text("\n".join(rows))
    found = diagnose(read_folder(tmp_path)).to_json("en")
    assert (found["verdict"], "storage" in found["ruled_out"]) == (verdict, latency_ms == 2)
    assert said in found["headline"]


def test_a_zip_file_stays_inside_its_folder_and_is_refused_if_damaged_or_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with zipfile.ZipFile(packed := tmp_path / "kept.zip", "w") as archive:
        archive.writestr("../../cards.csv", "time,node,device,power_w\n2026-01-05T00:00:00Z,a,0,70\n")
        archive.writestr("b\\stacks.json", '{"format": "xpulse-stacks", "version": 1, "snapshots": 3}')
    evidence = read_folder(packed)
    assert (list(evidence.nodes), evidence.unseen[0].params["path"]) == (["a"], f"{packed}/b/stacks.json")
    assert list(tmp_path.iterdir()) == [packed]
    packed.write_bytes(packed.read_bytes().replace(b"power_w", b"power_x"))
    with pytest.raises(XpulseError, match="CRC"):
        read_folder(packed)
    (cut := tmp_path / "cut.zip").write_bytes(packed.read_bytes()[:100])
    with pytest.raises(XpulseError, match="not a whole ZIP"):
        read_folder(cut)
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(XpulseError, match="larger than"):
        read_folder(packed)


def test_little_evidence_is_unclear_and_none_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("remember the milk\n")
    refused = xpulse("why", tmp_path)
    assert (refused.returncode, "holds no telemetry" in refused.stderr) == (2, True)
    (tmp_path / "cards.csv").write_text("time,node,device,power_w\n2026-01-05T00:00:00Z,a,0,70\n")
    (tmp_path / "stacks.json").write_text('{"format": "xpulse-stacks", "version": 1, "snapshots": 3}')
    verdict = diagnose(read_folder(tmp_path))
    assert verdict.verdict == "unclear"
    assert "capture.damaged" in [note.key for note in verdict.unseen]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "Give one of"), ((".", "--job", "1"), "Give one of"), (("--pid", "1", "--duration", "1"), "from 10 to 600")],
)
def test_options_that_do_not_fit_are_named(arguments, cause):
    refused = xpulse("why", *arguments)
    assert (refused.returncode, cause in refused.stderr) == (2, True)


def test_nothing_is_ruled_out_that_a_node_without_readings_could_hide(tmp_path):
    (tmp_path / "a.csv").write_text("time,node,device,temperature_c,cpu_pct\n2026-01-05T00:00:00Z,a,0,50,9\n")

    def ruled_out():
        return diagnose(read_folder(tmp_path)).to_json("en")["ruled_out"]

    assert "cooling" in ruled_out()
    (tmp_path / "b.csv").write_text("time,node,cpu_pct\n2026-01-05T00:00:00Z,b,9\n")
    assert "cooling" not in ruled_out()
    assert "CPU contention" in ruled_out()


def test_reading_in_bulk_gives_what_reading_by_rows_does(tmp_path):
    def held(recording):
        columns = {}
        for key, track in recording.tracks.items():
            columns[key] = (track.states, track.labels.get("name"), track.labels.get("bus_id"))
            for metric, pieces in track.pieces.items():
                times, values = map(np.concatenate, zip(*pieces, strict=True))
                columns[key, metric] = np.stack([times, values])[:, ~np.isnan(values)].tolist()
        return recording.zone, {key: column for key, column in columns.items() if column != [[], []]}

    answer = write_incident(tmp_path, "overheating", 1, is_hard=False)
    files = list((tmp_path / answer.node).glob("*.csv*"))
    assert files
    for file in files:
        assert held(in_bulk(file, lambda _: None)) == held(by_rows(file, lambda _: None))


def test_what_a_folder_s_files_lack_is_named(tmp_path):
    rows = "time,node,device,power_w\n2026-01-05T00:00:00Z,a,0,70\n"
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(rows.encode())[:-8])
    (tmp_path / "b.csv").write_text(rows + "2026-01-05T00:00:03Z,b,0,#REF!\n")
    assert [note.key for note in read_folder(tmp_path).unseen] == ["files.cut_gzip", "csv.unreadable"]


@pytest.mark.parametrize("separator", [",", ";"], ids=["in bulk", "by rows"])
def test_too_many_nodes_are_refused_in_one_file_or_over_several(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(tracks, "MAX_TRACKS", 5)

    def write(name, count):
        rows = "".join(f"2026-01-01T00:00:00Z,{name}{number},0,300\n" for number in range(count))
        (tmp_path / f"{name}.csv").write_text(f"time,node,device,power_w\n{rows}".replace(",", separator))

    write("a", 5)
    assert len(read_folder(tmp_path).nodes) == 5
    write("b", 1)
    write("c", 6)
    for path in (tmp_path, tmp_path / "c.csv"):
        with pytest.raises(XpulseError, match="more than 5 cards"):
            read_folder(path)


def busy_cards(folder, last_state):
    """Two cards work for two minutes. For the last three readings, card 1 has that `health,ecc_uncorrected`."""
    rows = ["time,node,device,power_w,utilization_pct,health,ecc_uncorrected"]
    for at in range(40):
        time, state = f"2026-01-05T00:{at // 20:02}:{at % 20 * 3:02}Z", last_state if at >= 37 else "ok,0"
        rows += [f"{time},a,0,350,95,ok,0", f"{time},a,1,{',' if 'lost' in state else '350,95'},{state}"]
    (folder / "cards.csv").write_text("\n".join(rows) + "\n")
    return diagnose(read_folder(folder)).to_json("en")


def test_a_healthy_job_on_a_failing_card_is_told_what_to_do(tmp_path):
    assert busy_cards(tmp_path, "ok,0")["next"] == "Nothing to do."
    verdict = busy_cards(tmp_path, "ok,2")
    assert (verdict["verdict"], verdict["ruled_out"]) == ("healthy", [])
    assert verdict["headline"].endswith("card 1 on a. Uncorrectable: 2; corrected: —.")
    assert "Reset the card" in verdict["next"]


def test_a_lost_card_beside_working_ones_is_dated_by_its_loss(tmp_path):
    verdict = busy_cards(tmp_path, "lost,")
    assert (verdict["cause"], verdict["time"]) == ("device-lost", 1_767_571_311_000)
    assert "job stopped" not in verdict["headline"]


@pytest.mark.parametrize("packing", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_file_with_any_byte_changed_is_read_whole_or_refused(tmp_path, packing):
    with zipfile.ZipFile(packed := tmp_path / "kept.zip", "w", packing) as archive:
        archive.writestr("cards.csv", "time,node,device,power_w\n2026-01-05T00:00:00Z,a,0,70\n")
    whole, refusals = packed.read_bytes(), 0
    for at, byte in itertools.product(range(len(whole)), (b"\0", b"\xff")):
        packed.write_bytes(whole[:at] + byte + whole[at + 1 :])
        try:
            assert read_folder(packed).cards[0].metrics["power_w"].highest() == 70
        except XpulseError:
            refusals += 1
    assert 0 < refusals < 2 * len(whole)
