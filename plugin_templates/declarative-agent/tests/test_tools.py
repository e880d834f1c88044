def test_a_leap_day_counts(graft_agent):
    assert graft_agent.call_tool("days_between", start="2028-02-28", end="2028-03-01") == "2"


def test_the_model_is_told_of_a_bad_date(graft_agent):
    assert "valid date" in graft_agent.call_tool("days_between", start="soon", end="2028-03-01")
