"""A small repo with real tests, and a scripted model that plans and works on it."""

import json
import re
from collections import Counter

from tests.support.host import decide, eventually
from tests.support.models import call, calls

REPO = {
    "README.md": "# Sums\n",
    "sums/__init__.py": "",
    "sums/add.py": "def add(a, b):\n    return a + b\n",
    "tests/test_add.py": "from sums.add import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
}


def task(name, *needs, **more):
    fields = {"text": f"Add {name}.", "reason": f"The goal asks for {name}.", "needs": needs}
    return {"name": name, "check": f"pytest tests/test_{name}.py", **fields, **more}


def work_for(name, *needs):
    """A function that counts itself and the functions that it needs, and a test of it."""
    imports = "".join(f"from sums.{each} import {each}\n" for each in needs)
    total = " + ".join(["1", *(f"{each}()" for each in needs)])
    return {
        f"sums/{name}.py": f"{imports}\n\ndef {name}():\n    return {total}\n",
        f"tests/test_{name}.py": (
            f"from sums.{name} import {name}\n\n\ndef test_{name}():\n    assert {name}() > 0\n"
        ),
    }


class Crew:
    """A provider's script. Each list gives its answers in turn, and then its last for ever.

    `work` maps a task's name to its rounds. A round is the files to write, or words to answer
    with, or a function of the request. A task that it does not name is done at once, by `work_for`.
    """

    def __init__(self, *plans, work=None, objections=([],), interview=()):
        self.plans, self.work = plans, work or {}
        self.objections, self.interview = objections, interview
        self.asked = Counter()  # by role, and for workers the rounds of each task
        self.briefs = {}  # the latest, likewise

    def __call__(self, request):
        system, brief = (each["content"] for each in request["messages"][:2])
        role = re.search(r"# Your role: (\w+)", system)[1]
        if role in ("worker", "integrator"):
            return self._work(re.search(r"## Your task: (\S+)", brief)[1], brief, request)
        self.asked[role] += 1
        self.briefs[role] = brief
        if role == "planner":
            return json.dumps({"title": "Add sums", "tasks": self._turn(self.plans, role)})
        if role == "critic":
            return json.dumps({"objections": self._turn(self.objections, role)})
        if role == "scout":
            return json.dumps({"paths": ["sums/add.py", "../outside"]})
        return json.dumps(self._turn(self.interview, role))

    def _turn(self, answers, key):
        return answers[min(self.asked[key], len(answers)) - 1]

    def _work(self, name, brief, request):
        is_new = len(request["messages"]) == 2
        self.asked[name] += is_new
        self.briefs[name] = brief
        planned = {each["name"]: each["needs"] for plan in self.plans for each in plan}
        round = self._turn(self.work.get(name) or [work_for(name, *planned.get(name, ()))], name)
        round = round(request) if callable(round) else round
        if not isinstance(round, dict) or "tool_calls" in round:
            return round
        writes = (call("write_file", path=path, content=text) for path, text in round.items())
        return calls(*writes) if is_new else f"I did {name}."


def start(graft, remote, text="Add sums", **goal):
    return graft.post("goals", text=text, repo={"url": remote.url}, **goal)


def settled(graft, run):
    """Its progress, once it has ended or waits for a person."""
    path = f"runs/{run['id']}/progress"
    return eventually(lambda: (found := graft.get(path))["is_settled"] and found, 140)


def awaited(graft, run):
    (id,) = settled(graft, run)["awaits"]
    return graft.get(f"approvals/{id}")


def go_on(graft, run, verdict="approve", **decision):
    """Decide what it waits for, and return its progress once it has settled again."""
    response = decide(graft, awaited(graft, run), verdict, **decision)
    assert response.is_success, response.text
    return settled(graft, run)


def ended(graft, run):
    return graft.get(f"runs/{run['id']}")


def proposal(graft, run):
    run = ended(graft, run)
    assert run["status"] == "succeeded", f"{run['error']}\n{run['log']}"
    return graft.get(f"approvals/{run['output']['approval']}")
