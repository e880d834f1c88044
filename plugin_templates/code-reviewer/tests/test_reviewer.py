import json

REPO = "https://api.github.com/repos/OWNER/REPO"
PULL = {"url": f"{REPO}/pulls/7", "comments_url": f"{REPO}/issues/7/comments"}
GITHUB = {
    f"GET {PULL['url']}": "+++ b/pay.py\n@@ -1 +1 @@\n-total = a + b\n+total = a - b\n",
    f"POST {PULL['comments_url']}": {"id": 1},
}
REVIEW = "pay.py:1 subtracts where it added."


def review(agent, action="opened", **played):
    payload = {"action": action, "pull_request": PULL}
    return agent.run(payload=payload, script=[REVIEW], http=GITHUB, **played)


def comments(run):
    return [json.loads(each["body"]) for each in run.sent if each["to"].startswith("POST")]


def test_nothing_is_posted_while_the_run_waits(graft_agent):
    run = review(graft_agent)
    assert (run.status, comments(run)) == ("waiting", [])
    assert run.asked[0]["details"] == {"review": REVIEW}


def test_the_approved_words_are_posted_once(graft_agent):
    run = review(graft_agent, approvals=[True])
    assert (comments(run), len(run.requests)) == ([{"body": REVIEW}], 1)


def test_a_rejected_review_is_not_posted(graft_agent):
    assert comments(review(graft_agent, approvals=[False])) == []


def test_a_closed_pull_request_is_left_alone(graft_agent):
    run = review(graft_agent, "closed")
    assert (run.sent, run.requests) == ([], [])
