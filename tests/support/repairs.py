"""What became of a scripted model's patch."""


def refusal(agent, provider):
    """Why it was refused, as the model was told. Nothing but a revert was staged in its place."""
    assert agent.proposal()["proposed_by"] == "the rule smallest_revert"
    assert [each["is_revert"] for each in agent.listed("approvals")] == [True]
    return provider.requests[-1]["messages"][1]["content"].partition("was refused")[2]
