def test_eval(graft_agent, graft_eval):
    graft_eval.check(graft_agent)
