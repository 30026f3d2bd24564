import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xpulse.formats.filesystem import network_filesystem_of
from xpulse.formats.text import decode_blocks, read_text
from xpulse.model.errors import XpulseError

CLEAN = "step 1 loss 2.5\n训练开始，显存不足\nstep 2 loss 2.4\n"
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "gbk": CLEAN.encode("gbk"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-le"),
    "colours": CLEAN.replace("loss", "\x1b[1;31mloss\x1b[0m").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "two gzip members": gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    (tmp_path / "file").write_bytes(SAVED[form])
    assert read_text(tmp_path / "file", 1000) == CLEAN


def test_windows_punctuation_is_not_taken_for_gbk(tmp_path):
    western = "step\xa01 “loss”\xa02.5 at 80\xa0°C\n"
    (tmp_path / "file").write_bytes(western.encode("cp1252") + "loss 啊 2.4\n".encode("gbk"))
    assert read_text(tmp_path / "file", 1000) == western + "loss 啊 2.4\n"


@given(st.integers(8, 60), st.sampled_from(["utf-8", "utf-16"]))
def test_where_a_block_ends_does_not_matter(size, encoding):
    data = (CLEAN * 3).encode(encoding)
    assert "".join(decode_blocks((data[at : at + size] for at in range(0, len(data), size)), "file")) == CLEAN * 3


@pytest.mark.parametrize(
    ("content", "key"),
    [(b"\x7fELF\x02\x01\x01" + bytes(range(32)) * 9, "files.binary"), (gzip.compress(b"a" * 10**7), "files.too_large")],
    ids=["binary", "bomb"],
)
def test_what_is_not_a_small_text_is_refused(tmp_path, content, key):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(XpulseError) as refusal:
        read_text(tmp_path / "file", 1000)
    assert refusal.value.message.key == key


def test_the_deepest_mount_decides_whether_a_folder_is_on_the_network(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text("a / ext4 rw\nnas:/h /far\\040away nfs4 rw\nb /far\\040away/scratch xfs rw\n")
    kinds = [network_filesystem_of(tmp_path / path, mounts) for path in ("/far away/me", "/far away/scratch/x", "/far")]
    assert kinds == ["nfs4", None, None]
