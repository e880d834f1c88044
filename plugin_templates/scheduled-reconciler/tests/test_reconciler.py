def books(billed, *paid):
    return {
        "invoices": [{"invoice": "B-1", "amount": billed}],
        "payments": [{"invoice": "B-1", "amount": each} for each in paid],
    }


def test_a_difference_is_reported_once_and_then_as_settled(graft_agent):
    first = graft_agent.run(payload=books(10, 4), script=["6.00 is owed."])
    assert first.output["new"] == {"B-1": "6.00"}

    again = graft_agent.run(payload=books(10, 4))
    assert (again.output["new"], again.requests) == ({}, [])

    assert graft_agent.run(payload=books(10, 4, 6)).output["settled"] == ["B-1"]


def test_cents_add_up_exactly(graft_agent):
    assert graft_agent.run(payload=books(0.3, 0.1, 0.2)).output["new"] == {}
