import pytest

from xpulse.model.errors import XpulseError
from xpulse.model.readings import Device
from xpulse.sources.roster import FILE_NAME, Roster

CARD = Device("nvidia", 0, name="H100", bus_id="0000:18:00.0", uid="first")


def test_a_replacement_in_the_same_slot_loses_nothing(tmp_path):
    Roster(tmp_path).reconcile("nvidia", [CARD])
    _, gone = Roster(tmp_path).reconcile("nvidia", [Device("nvidia", 0, bus_id=CARD.bus_id, uid="second")])
    assert (gone, [card.uid for card in Roster(tmp_path).cards_of("nvidia")]) == ([], ["second"])


def test_a_running_agent_takes_up_what_another_process_forgot(tmp_path):
    running = Roster(tmp_path)
    running.reconcile("nvidia", [CARD])
    assert running.reconcile("nvidia", []) == ([], [CARD])
    Roster(tmp_path).forget("nvidia:0")
    running.refresh()
    assert running.reconcile("nvidia", []) == ([], [])


def test_forgetting_an_unknown_card_lists_the_known(tmp_path):
    Roster(tmp_path).reconcile("nvidia", [CARD])
    with pytest.raises(XpulseError, match="nvidia:0"):
        Roster(tmp_path).forget("7")


@pytest.mark.parametrize("rest", [b'"ven', b'"vendor": "\xff"', b'"vendor": "n?idia"'])
def test_a_damaged_file_is_rebuilt(tmp_path, rest):
    start = b'{"version": 1, "cards": [{"card": 0, "chip": 0, "name": null, "bus_id": null, "uid": null, '
    (tmp_path / FILE_NAME).write_bytes(start + rest + b"}]}")
    Roster(tmp_path).reconcile("nvidia", [CARD])
    assert Roster(tmp_path).cards_of("nvidia") == [CARD]


def test_a_reader_writes_nothing(tmp_path):
    Roster(tmp_path, writable=False).reconcile("nvidia", [CARD])
    assert list(tmp_path.iterdir()) == []
