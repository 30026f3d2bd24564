"""Recordings as people really save them."""

import contextlib
import csv
import gzip
import io
import lzma
from datetime import timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import SHARED, needs_shared
from xpulse.formats.csv_cells import parse_time, parse_zone
from xpulse.formats.csv_writing import CsvWriter
from xpulse.formats.readings_csv import CsvReadings, Reading
from xpulse.model.errors import XpulseError

T = 1_769_846_400_000  # 2026-01-31 08:00 UTC
# Written after the layout of `nvidia-smi --query-gpu=… --format=csv`.
SMI = """\
timestamp, index, name, temperature.gpu, power.draw [W], memory.used [MiB], clocks_event_reasons.active
2026/01/31 08:00:00.250, 0, NVIDIA A100 测试, 61, 324.35 W, 59572 MiB, 0x0000000000000044
2026/01/31 08:00:00.251, 1, NVIDIA A100 测试, 40, [N/A], 4 MiB, 0x0000000000000001
"""
EXPECTED = [
    (T + 250, "0", {"temperature_c": 61, "power_w": 324.35, "memory_used_mib": 59572, "throttle_reasons": 3}),
    (T + 251, "1", {"temperature_c": 40, "memory_used_mib": 4, "throttle_reasons": 0}),
]


@pytest.fixture
def recording(tmp_path):
    def saved(content, **options):
        (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return CsvReadings(tmp_path / "in.csv", zone=timezone.utc, **options)

    return saved


def brief(readings):
    return [(one.time_ms, one.device, one.metrics) for one in readings]


SAVED_AS = {
    "plain": SMI,
    "bom and crlf": "\ufeff" + SMI.replace("\n", "\r\n"),
    "old mac": SMI.replace("\n", "\r"),
    "utf-16": SMI.encode("utf-16"),
    "gbk": SMI.encode("gbk"),
    "gzip": gzip.compress(SMI.encode()),
    "tabs": SMI.replace(", ", "\t"),
    "semicolons and decimal commas": "sep=;\n" + SMI.replace(", ", ";").replace("324.35", "324,35"),
    "quoted": "\n".join('"' + line.replace(", ", '","') + '"' for line in SMI.splitlines()),
    "coloured": SMI.replace("61", "\x1b[31m61\x1b[0m"),
    "after a prompt": f"nohup: ignoring input\n$ nvidia-smi --query-gpu=timestamp,index,name --format=csv\n\n{SMI}",
    "no units": SMI.replace(" W,", ",").replace(" MiB,", ","),
    "grouped digits": SMI.replace(", ", ";").replace("324.35", "324,35").replace("59572", "59.572"),
    "no-break spaces": SMI.replace("59572", "59 572").replace(" ", "\xa0"),
    "full-width digits": SMI.replace("324.35", "３２４．３５"),
    "day first": SMI.replace("2026/01/31", "31.01.2026"),
    "no header": SMI.partition("\n")[2],
    "upper case header": SMI.partition("\n")[0].upper() + "\n" + SMI.partition("\n")[2],
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_however_it_was_saved_it_reads_alike(recording, content):
    readings = list(file := recording(content))
    assert brief(readings) == EXPECTED
    assert readings[0].labels == {"name": "NVIDIA A100 测试"}
    assert file.skipped_rows == 0


def test_a_restarted_recorder_may_change_its_columns(recording):
    file = recording(f"{SMI}gpu,time,util_pct\n3,{T / 1000 + 9},50\n")
    assert brief(file) == [*EXPECTED, (T + 9000, "3", {"utilization_pct": 50})]


def test_rows_that_are_cut_or_foreign_are_skipped_and_counted(recording):
    file = recording(f"{SMI}Unable to determine the device handle for GPU2\n2026/01/31 08:00:03.250, 0, NVIDIA A100, 6")
    assert brief(file) == EXPECTED
    assert [(one.params["count"], one.params["line"]) for one in file.warnings()] == [(2, 4)]


@pytest.mark.parametrize("cards", [1, 2, 3, 4, 8, 16])
def test_unnumbered_cards_are_told_by_their_turn_even_after_a_missing_row(recording, cards):
    rows = [f"{T + turn * 1000 + card * 2},{card}" for turn in range(600) for card in range(cards)]
    del rows[2 * cards - 1]
    readings = list(recording("\n".join(["timestamp,power.draw [W]", *rows])))
    assert [one.device for one in readings] == [f"{one.metrics['power_w']:g}" for one in readings]


def test_cards_with_only_a_uuid_are_numbered_as_they_appear(recording):
    file = recording(f"timestamp,uuid,power.draw\n{T},GPU-b,1\n{T},GPU-a,2\n{T + 9},GPU-a,3\n")
    assert [one.device for one in file] == ["0", "1", "1"]


@pytest.mark.parametrize("memory", ["81920 MiB, 81916 MiB, 4 MiB", "81920 MiB, 4 MiB, 81916 MiB", "4 MiB, 81920 MiB"])
def test_with_no_header_used_memory_is_told_from_free_and_total(recording, memory):
    (reading,) = recording(f"2026/01/31 08:00:00.000, {memory}\n")
    assert reading.metrics == {"memory_used_mib": 4, "memory_total_mib": 81920}


def test_columns_may_be_given_and_units_are_converted(recording):
    file = recording(f"{T},250000,1.5,0.25\n", columns=["timestamp", "power_mW", "mem_used_gib", "sm_active"])
    assert brief(file) == [(T, "0", {"power_w": 250, "memory_used_mib": 1536, "sm_activity_pct": 25})]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-01-31T08:00:00Z", "2026-01-31T16:00:00.000+08:00", "2026-01-31 01:00:00-0700", "2026/1/31 8:00"),
        *("1/31/2026 8:00:00 AM", "31 Jan 2026 08:00:00", "Sat, 31-Jan-2026 08:00 GMT", "2026年1月31日 08:00:00"),
        *("1769846400", "1769846400.000", "1769846400000", "1769846400000000", "1769846400000000000"),
    ],
)
def test_times_in_every_usual_form(cell):
    assert parse_time(cell, timezone.utc)[0] == T


def test_a_file_tells_its_zone_and_a_zone_may_be_given(recording):
    list(file := recording("time,cpu_pct\n2026-01-31T16:00:00+08:00,5\n"))
    assert file.zone == parse_zone("+8") == timezone(timedelta(hours=8))
    assert parse_time("2026-01-31 16:00", file.zone)[0] == T
    with pytest.raises(XpulseError, match="not a time zone"):
        parse_zone("+99:00")


REFUSED = {
    "csv.empty": "\n\n",
    "files.binary": bytes(range(256)),
    "csv.not_a_recording": "step,loss\n1,2.5\n",
    "csv.no_time": "index, power.draw [W]\n0, 5 W\n",
    "csv.no_metrics": f"time,loss\n{T},2.5\n",
    "csv.no_header": "2026/01/31 08:00:00.250, 0, 61, 324.35\n",
    "csv.no_rows": "time,power_w\n2026-13-45 08:00:00,5\n",
    "csv.only_header": "time,power_w\n",
    "csv.ambiguous_date": "time,power_w\n01/02/2026 08:00:00,5\n",
    "csv.ambiguous_number": f"time;power_w\n{T};1.234\n",
    "files.workbook": b"PK\x03\x04" + bytes(26) + b"[Content_Types].xml",
    "files.packed": lzma.compress(SMI.encode()),
    "csv.long_line": "x" * 200_000,
}


@pytest.mark.parametrize(("key", "content"), REFUSED.items(), ids=REFUSED)
def test_what_is_no_recording_is_refused_with_its_cause(recording, key, content):
    with pytest.raises(XpulseError) as refusal:
        list(recording(content))
    assert refusal.value.message.key == key


def test_a_value_that_is_not_a_finite_number_is_unknown(recording):
    rows = [f"{T},{cell}" for cell in ("nan", "inf", "1e999", "[Not Supported]", "ERR!", "")]
    assert [one.metrics for one in recording("\n".join(["time,cpu_pct", *rows]))] == [{}] * 6


def test_an_unreadable_cell_and_a_cut_gzip_file_are_named(recording):
    list(file := recording(gzip.compress(SMI.replace("324.35 W", "#REF!").encode())[:-8]))
    cut, cell = file.warnings()
    assert (cut.key, cell.params["line"], cell.params["cell"]) == ("files.cut_gzip", 2, "#REF!")


names = st.text("=+-@'\",;| aZ节", min_size=1, max_size=6).map(str.strip).filter(bool)
readings = st.builds(
    Reading,
    st.integers(0, 4 * 10**12),
    names,
    st.sampled_from([None, "0", "3.1"]),
    st.just("") | names,
    st.dictionaries(st.sampled_from(["power_w", "throttle_reasons"]), st.floats(-1e15, 1e15)),
)


@given(st.lists(readings, min_size=1, max_size=8))
def test_what_is_written_reads_back_and_holds_no_formula(tmp_path_factory, written):
    CsvWriter(text := io.StringIO(), ["power_w", "throttle_reasons"]).write(written)
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_text(text.getvalue(), encoding="utf-8")
    assert list(CsvReadings(path)) == written
    assert not any(cells[1][:1] in tuple("=+-@") for cells in csv.reader(text.getvalue().split("\n")[:-1]))


@given(
    st.lists(st.tuples(st.integers(0, len(SMI)), st.text('",;\n\r\t.-0x9e[ ²', max_size=4)), max_size=6), st.booleans()
)
def test_a_mangled_file_is_read_or_refused(tmp_path_factory, edits, has_header):
    text = SMI if has_header else SMI.partition("\n")[2]
    for at, insertion in edits:
        text = text[:at] + insertion + text[at + 2 :]
    (path := tmp_path_factory.getbasetemp() / "mangled.csv").write_text(text, encoding="utf-8")
    with contextlib.suppress(XpulseError):
        assert 1 <= len(list(CsvReadings(path))) <= 2


@needs_shared
@pytest.mark.parametrize(
    ("raw", "tidied"),
    [
        ("query-no-header", "x1-bursty-160min"),
        ("query-no-index-column", "h100x8-checkpointing-a"),
        ("query-own-header", "x8-training-uneven-temps"),
    ],
)
def test_real_nvidia_smi_files_agree_with_their_tidied_copies(raw, tidied):
    folder = SHARED / "data" / "telemetry"
    ours = list(CsvReadings(folder / "nvidia-smi" / f"{raw}.csv", zone=timezone.utc))
    theirs = {(one.time_ms, one.device): one.metrics for one in CsvReadings(folder / f"{tidied}.csv")}
    common = [one for one in ours if (one.time_ms, one.device) in theirs]
    assert len(common) >= len(ours) / 6
    assert all(theirs[one.time_ms, one.device].items() <= one.metrics.items() for one in common)
