def test_the_model_sees_the_issue_and_its_label_is_tidied(graft_agent):
    run = graft_agent.run("It crashes on start", script=[" Bug\n"])
    assert "It crashes on start" in run.requests[0]["messages"][0]["content"]
    assert run.output == {"label": "bug"}


def test_an_empty_issue_gets_no_label_and_costs_nothing(graft_agent):
    run = graft_agent.run("  ")
    assert (run.output, run.requests) == ({"label": None}, [])
