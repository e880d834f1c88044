"""What a reviewer is shown."""

import json
from datetime import UTC, datetime

from grafthost.budgets.amounts import figure
from grafthost.cli.views import Json, brief, err, facts, say, short

# What `done` and `not-done` mean.
_UNANSWERED = "it arrived", "it did not, and may be sent again"
_TUNNEL = "do not open the tunnel again", "open it, though the run may repeat its work there"
_STRAYED = "it is the same write, and nothing is sent", "it is a new one, and may be sent"
_WHY_STRAYED = "the replay asks for this, and not for what it sent before: see `key=` in the manual"
_HOW = {
    "push": "to {branch}",
    "pull_request": "as a pull request against {branch}",
    "branch": "to the new branch {head}",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def requests(pending: list[Json]) -> None:
    for each in pending:
        say(f"{each['summary']}\nTo decide: graft review {each['id']}", to=err)


def approval(approval: Json) -> None:
    {"patch": _patch, "plan": _plan}.get(approval["kind"], _request)(approval)


def tasks(planned: list[Json]) -> None:
    for task in planned:
        say(f"\n{task['name']}", "bold cyan")
        facts(
            task=task["text"],
            reason=task["reason"],
            needs=", ".join(task["needs"]),
            check=task["check"],
            tests=task["changes_tests"] and "it may change existing tests",
        )


def _plan(plan: Json) -> None:
    facts(
        plan=f"{plan['id']} {plan['status']}, in {plan['run']}",
        goal=plan["goal"],
        repo=f"{plan['repo']} at {short(plan['base'])}",
        closes=_closes(plan),
        design=plan["design"],
    )
    for each in plan["documents"]:
        say("")
        facts(document=each["name"], text=each["text"])
    tasks(plan["tasks"])
    say("")
    facts(
        final_check=plan["check"],
        budget=figure("dollars", plan["dollars"]),
        models="\n".join(
            f"{role}: {', then '.join(names)}" for role, names in plan["models"].items()
        ),
        worker=plan["worker"],
        objections="\n".join(plan["objections"]),
        marked=plan.get("suspicion"),
        **_standing(plan),
    )


def _closes(approval: Json) -> str | None:
    number = approval.get("closes")
    return f"issue #{number}, once the pull request is merged" if number else None


def _request(approval: Json) -> None:
    sent, details = approval.get("request", {}), approval.get("details")
    is_pending, always = approval["status"] == "pending", approval.get("always")
    facts(
        **{approval["kind"]: f"{approval['id']} {approval['status']}"},
        agent=f"{approval['agent']}, in {approval['run']}",
        summary=approval["summary"],
        marked=approval.get("suspicion"),
        details=details
        if isinstance(details, str) or details is None
        else json.dumps(details, indent=2, ensure_ascii=False),
        url=sent.get("url"),
        headers="\n".join(f"{name}: {value}" for name, value in sent.get("headers", ())),
        body=sent.get("body") or sent.get("arguments"),
        **(_doubt(approval) if approval["kind"] == "uncertain" else {}),
        always=is_pending and always and f"--always would allow, from now on: {always}",
        **_standing(approval),
    )


def _doubt(approval: Json) -> Json:
    is_tunnel = approval["request"].keys() == {"name"}
    done, not_done = (
        _STRAYED if "already_sent" in approval else _TUNNEL if is_tunnel else _UNANSWERED
    )
    resolve = f"graft resolve {approval['id']}"
    return {
        "doubt": approval.get("reason", _WHY_STRAYED),
        "sent_at": approval.get("sent_at"),
        "sent_under": approval.get("authority"),
        "already_sent": "\n".join(approval.get("already_sent") or approval["receipts"]),
        "choices": approval["status"] == "pending"
        and f"{resolve} done: {done}\n{resolve} not-done: {not_done}\n{resolve} abort",
    }


def _standing(approval: Json) -> Json:
    approvers, needed = ", ".join(vote["by"] for vote in approval["votes"]), approval["reviewers"]
    return {
        "needs": needed and needed > 1 and f"{needed} different reviewers",
        "approved_by": approvers,
        "rejected_by": approval["status"] == "rejected" and approval["decided_by"],
        **{name: approval[name] for name in ("expires_at", "comment", "link", "error", "digest")},
    }


def _patch(approval: Json) -> None:
    evidence, stakes = approval["evidence"], approval["stakes"]
    destination, is_down = approval["destination"], stakes and stakes["agent_is_down"]
    origin = (
        {"goal": approval["diagnosis"], "run": approval["goal"]}
        if approval.get("goal")
        else {
            "agent": approval["agent"] + (", which is down" if is_down else ""),
            "problem": approval["diagnosis"],
        }
    )
    facts(
        patch=f"{approval['id']} {approval['status']}",
        **origin,
        proposal=approval["summary"] + (" (a revert)" if approval["is_revert"] else ""),
        proposed_by=f"{approval['proposed_by']}, in the sandbox {approval['sandbox']}",
        its_words=approval["explanation"],
        commands=checks(evidence.get("checks", [])),
        **proof(approval),
        replays="\n".join(map(_replay, evidence["replays"])),
        push=f"{short(approval['commit'])} onto {short(approval['base'])}, "
        f"{_HOW[destination['kind']].format_map(approval | destination)} at {approval['url']}",
        closes=destination["kind"] == "pull_request" and _closes(approval),
        because=destination["kind"] != "push" and destination["reason"],
        parked="\n".join(map(_parked, stakes["parked"] if stakes else ())),
        **_standing(approval),
    )
    say("")
    diff(approval["diff"])


def diff(text: str) -> None:
    """A line at a time, so that the CR of a CRLF is shown."""
    for line in text.removesuffix("\n").split("\n"):
        say(line, _DIFF_STYLES.get(line[:1], ""))


def outcomes(group: Json) -> None:
    for each in group["items"]:
        if each["error"]:
            say(f"{each['id']}: {each['error']}", "red", to=err)
        else:
            say(decision(each["approval"]))


def decision(approval: Json) -> str:
    votes = approval["votes"]
    if approval["status"] == "pending":
        return (
            f"{approval['id']} has {len(votes)} of the {approval['reviewers']} approvals it needs."
        )
    if approval["kind"] != "patch" and approval["status"] == "superseded":
        return f"Aborted {approval['run']}."
    if (approval["kind"], approval["status"]) == ("plan", "rejected"):
        return f"Rejected {approval['id']}. None of its tasks was begun."
    if approval["kind"] != "patch":
        verdict = "Resolved" if approval["kind"] == "uncertain" else approval["status"].capitalize()
        is_standing = approval["status"] == "approved" and all(vote["always"] for vote in votes)
        granted = f" From now on it may: {approval['always']}" if is_standing else ""
        return f"{verdict} {approval['id']}. {approval['run']} goes on.{granted}"
    if approval["status"] == "rejected":
        return f"Rejected {approval['id']}. Nothing was pushed."
    if approval["link"]:
        serves = "" if approval.get("goal") else " The patch serves once that is merged."
        return f"Opened {approval['link']}.{serves}"
    branch = approval["head"] if approval["destination"]["kind"] == "branch" else approval["ref"]
    return f"Pushed {short(approval['commit'])} to {branch} at {approval['url']}."


def checks(ran: list[Json]) -> str:
    return "\n".join(f"{each['command']}: {each['summary']}" for each in ran)


def proof(patch: Json) -> Json:
    evidence = patch["evidence"]
    return {
        "evidence": "\n".join(_evidence(evidence, is_a_goals=bool(patch.get("goal")))),
        "look_at": "\n".join(each["message"] for each in evidence["findings"]),
    }


def _evidence(evidence: Json, is_a_goals: bool) -> list[str]:
    tests, before = evidence["tests"], evidence["tests_before"]
    lines = [
        evidence["reproduced"] and "the failure happens again without the patch",
        ("checked" if is_a_goals else "loads" if evidence["loads"] else "DOES NOT LOAD")
        + f" in a fresh {evidence['sandbox']} sandbox",
        *evidence["objections"],
        tests and f"tests with the patch: {tests['summary']}",
        *(f"  still failing: {id}" for id in (tests["failed"] if tests else ())),
        before and f"tests at {short(before['commit'])}: {before['summary']}",
        (None if is_a_goals else evidence["changed_test_files"])
        and "the tests as they were before the patch are no worse either",
        evidence["inconclusive"]
        and "INCONCLUSIVE: a replay needed an answer that the journal lacks",
    ]
    return list(filter(None, lines))


def _replay(replay: Json) -> str:
    title = (
        f"{replay['run']}{' (the failing event)' * replay['is_the_failure']}: {replay['verdict']}"
    )
    return "\n  ".join([title, *replay["details"]])


def _parked(run: Json) -> str:
    age = datetime.now(UTC) - datetime.fromisoformat(run["created_at"])
    title = f"{run['id']}, {str(age).partition('.')[0]} old: {brief(run['text'])}"
    held = [
        f"will not run until `graft retry`, as it has sent {each}" for each in run["already_sent"]
    ]
    if run["is_dropped"]:
        held.insert(0, "will be aborted, as an earlier reviewer chose")
    return "\n  ".join([title, *held])
