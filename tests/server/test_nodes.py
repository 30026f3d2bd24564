"""How the server finds a node among many."""

from dataclasses import replace

import pytest

from xpulse.server import nodes as nodes_module
from xpulse.server.nodes import Nodes
from xpulse.server.replies import Refusal


def test_the_last_node_is_admitted_and_the_next_refused_without_a_scan(monkeypatch):
    monkeypatch.setattr(nodes_module, "MAX_NODES", 50)
    monkeypatch.delattr(Nodes, "__iter__")
    nodes = Nodes()
    admitted = [nodes.identify(f"agent{number}", f"node{number}", "boot") for number in range(50)]
    with pytest.raises(Refusal, match="limit of 50") as refused:
        nodes.identify("one more", "node50", "boot")
    assert refused.value.status == 403
    assert nodes.identify("agent7", "renamed", "boot") is nodes.by_name("renamed") is admitted[7]
    assert nodes.by_name("node7") is nodes.by_claim("agent7", "node7") is None


def test_a_node_is_known_by_its_latest_boot():
    nodes = Nodes()
    node = nodes.identify("agent", "old", "first")
    nodes.note_boot(node, "second")
    with pytest.raises(Refusal) as refused:
        nodes.identify("agent", "copy", "first")
    assert refused.value.status == 409
    assert nodes.identify("agent", "new", "second") is node


def test_a_name_that_two_nodes_have_stays_with_the_one_that_keeps_it():
    nodes = Nodes()
    ours = nodes.identify("agent", "twin", "boot")
    theirs = nodes.add(replace(ours.record, key="other", agent="another"), peer="share")
    nodes.amend(ours, name="twin~1")
    assert (nodes.by_name("twin"), nodes.by_name("twin~1"), nodes.by_claim("agent", "twin")) == (theirs, ours, ours)


def test_a_node_that_was_replaced_does_not_come_back():
    nodes = Nodes()
    before = nodes.identify("agent", "node", "boot")
    retired = nodes.add(replace(before.record, agent="", boot=""))
    nodes.note_boot(before, "later")
    assert (nodes.by_name("node"), nodes.by_claim("agent", "node")) == (retired, None)
