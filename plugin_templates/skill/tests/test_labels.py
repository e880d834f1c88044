import json


def test_labels_are_lower_case(graft_agent):
    assert all(label.islower() for label in json.loads(graft_agent.call_tool("known_labels")))


def test_every_skill_loads(graft_agent):
    assert graft_agent.notes == []
