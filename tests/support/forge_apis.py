"""Three forges behind one face. Gitea is real. GitHub and GitLab are real git and a scripted API."""

import json
import re
import shlex
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from tests.support import git_http, repos
from tests.support.forges import new_name
from tests.support.host import eventually

JSON = {"content-type": "application/json"}
SCOPES = "write:repository,read:issue"


class Pull(NamedTuple):
    url: str
    head: str
    target: str
    title: str
    body: str


def branches(clone):
    listed = map(str.split, clone.git("ls-remote", "--heads", "origin").splitlines())
    return {name.removeprefix("refs/heads/"): commit for commit, name in listed}


class RealGitea:
    kind = "gitea"

    def __init__(self, gitea):
        self.gitea, self.url, self.token = gitea, gitea.url, gitea.token(SCOPES)

    def repo(self, files, branch="main"):
        clone = self.gitea.repo(files, branch=branch)
        # Gitea takes note of a first push in the background.
        eventually(lambda: not self.gitea.api(clone.api_path, "GET")["empty"])
        return clone

    def file(self, clone, title, body="", labels=(), milestone=None, assignee=None):
        def id_of(kind, key, name, **more):
            known = {each[key]: each for each in self.gitea.api(f"{clone.api_path}/{kind}", "GET")}
            path = f"{clone.api_path}/{kind}"
            return (known.get(name) or self.gitea.api(path, **{key: name}, **more))["id"]

        self.gitea.api(
            f"{clone.api_path}/issues",
            title=title,
            body=body,
            labels=[id_of("labels", "name", each, color="#ff0000") for each in labels],
            milestone=milestone and id_of("milestones", "title", milestone),
            assignees=[assignee] if assignee else [],
        )

    def protect(self, clone):
        self.gitea.api(f"{clone.api_path}/branch_protections", rule_name=clone.branch)

    def pulls(self, clone):
        return [
            Pull(
                each["html_url"],
                each["head"]["label"],
                each["base"]["ref"],
                each["title"],
                each["body"],
            )
            for each in self.gitea.api(f"{clone.api_path}/pulls?state=all", "GET")
        ]

    def statuses(self, clone, commit):
        listed = self.gitea.api(f"{clone.api_path}/commits/{commit}/status", "GET")["statuses"]
        return {
            each["context"]: (each["status"] == "success", each["description"])
            for each in listed or []
        }

    def merge(self, clone, style="merge", **more):
        path = f"{clone.api_path}/pulls/{self.pulls(clone)[0].url.rpartition('/')[2]}"
        eventually(lambda: self.gitea.api(path, "GET")["mergeable"])
        self.gitea.api(f"{path}/merge", do=style, delete_branch_after_merge=True, **more)


class Scripted(git_http.GitHttp):
    """`before` and `after` may answer an API request in its place, or once it has been acted on."""

    token = "t0ken-of-the-operator"

    def __init__(self, folder):
        super().__init__(folder)
        self.RequestHandlerClass, self.password = _Handler, self.token
        self.before = self.after = lambda method, path: None
        self.calls = []  # each API request's method, path and authorization
        self.protected, self.merged = set(), set()
        self.issues, self.page_cap = defaultdict(list), 100
        self._pulls, self._statuses = defaultdict(list), defaultdict(dict)

    def repo(self, files, branch="main"):
        clone = super().repo(files, name := f"{self.owner}/{new_name()}", branch)
        clone.name = name
        return clone

    def protect(self, clone):
        self.protected.add((clone.name, clone.branch))
        hook = f"#!/bin/sh\n! grep -q ' refs/heads/{clone.branch}$'\n"
        hooks = repos.write(self.folder / f"{clone.name}.git/hooks", {"pre-receive": hook})
        (hooks / "pre-receive").chmod(0o755)

    def pulls(self, clone):
        return self._pulls[clone.name]

    def statuses(self, clone, commit):
        return self._statuses[clone.name, commit]

    def merge(self, clone):
        pull, bare = self.pulls(clone)[0], f"--git-dir={self.folder / clone.name}.git"
        clone.git(bare, "update-ref", f"refs/heads/{pull.target}", pull.head)
        clone.git(bare, "update-ref", "-d", f"refs/heads/{pull.head}")
        self.merged.add(pull.url)

    def answer(self, method, target, authorization, body):
        self.calls.append((method, target, authorization))
        if early := self.before(method, target):
            return early
        path, _, query = target.partition("?")
        route = re.fullmatch(self.ROUTE, path)
        if authorization != f"Bearer {self.token}":
            status, content = 401, {"message": "Bad credentials"}
        elif path == "/api/v3/search/issues":
            status, content = self.search(dict(parse_qsl(query)))
        elif route and (self.folder / f"{(name := unquote(route[1]))}.git").exists():
            given = json.loads(body) if body else dict(parse_qsl(query))
            status, content = self.route(name, method, route[2].split("/")[1:], given)
        else:
            status, content = 404, {"message": "Not Found"}
        return self.after(method, target) or (status, JSON, json.dumps(content).encode())

    def file(self, clone, title, body="", labels=(), milestone=None, assignee=None, **more):
        number = len(self.issues[clone.name]) + 1
        url = f"{self.url}/{clone.name}/issues/{number}"
        milestone, assignees = milestone and {"title": milestone}, [assignee] if assignee else []
        issue = self.issue(clone.name, number, url, body or None, labels, assignees)
        self.issues[clone.name].append(issue | {"title": title, "milestone": milestone} | more)

    def paged(self, issues, given):
        size = min(int(given.get("per_page", 20)), self.page_cap)
        return issues[::-1][(int(given.get("page", 1)) - 1) * size :][:size]

    def find(self, name, head, target, state):
        found = [each for each in self._pulls[name] if (each.head, each.target) == (head, target)]
        return [each for each in found if state == "all" or each.url not in self.merged]

    def open(self, name, head, target, title, body):
        """None if the branch is missing or has an open one."""
        pushed = (self.folder / f"{name}.git/refs/heads/{head}").exists()
        if not pushed or self.find(name, head, target, "open"):
            return None
        url = f"{self.url}/{name}/pull/{len(self._pulls[name]) + 1}"
        self._pulls[name].append(Pull(url, head, target, title, body))
        return url


class ScriptedGitHub(Scripted):
    kind, owner, ROUTE = "github", "acme", r"/api/v3/repos/([^/]+/[^/]+)(.*)"

    def issue(self, name, number, url, body, labels, assignees):
        return {
            "number": number,
            "html_url": url,
            "repository_url": f"{self.url}/api/v3/repos/{name}",
            "body": body,
            "labels": [{"name": each} for each in labels],
            "assignees": [{"login": each} for each in assignees],
        }

    def search(self, given):
        terms = shlex.split(given["q"])
        names = [each.removeprefix("repo:") for each in terms if each.startswith("repo:")]
        words = [each for each in terms if ":" not in each]
        issues = [each for name in names for each in self.issues[name]]
        found = [each for each in issues if all(word in each["title"] for word in words)]
        return 200, {"total_count": len(found), "items": self.paged(found, given)}

    def route(self, name, method, path, given):
        match method, path:
            case "GET", []:
                return 200, {"owner": {"login": self.owner}}
            case "GET", ["branches", branch]:
                return 200, {"protected": (name, unquote(branch)) in self.protected}
            case "GET", ["issues"]:
                if not given.get("milestone", "0").isdecimal():
                    return 422, {"message": "Validation Failed"}
                return 200, self.paged(self.issues[name], given)
            case "GET", ["issues", number] if int(number) <= len(self.issues[name]):
                return 200, self.issues[name][int(number) - 1]
            case "GET", ["pulls"]:
                owner, _, head = given["head"].partition(":")
                found = self.find(name, head, given["base"], given.get("state", "open"))
                return 200, [{"html_url": each.url} for each in found if owner == self.owner]
            case "POST", ["pulls"]:
                url = self.open(name, *map(given.get, ["head", "base", "title", "body"]))
                return (201, {"html_url": url}) if url else (422, {"message": "Validation Failed"})
            case "POST", ["statuses", commit]:
                if len(text := given["description"]) > 140 or max(text) > "\uffff":
                    return 422, {"message": "Validation Failed"}
                passed = {"success": True, "failure": False}[given["state"]]
                self._statuses[name, commit][given["context"]] = passed, text
                return 201, {"id": 1}
        return 404, {"message": "Not Found"}


class ScriptedGitLab(Scripted):
    kind, owner, ROUTE = "gitlab", "acme/subgroup", r"/api/v4/projects/([^/]+)(.*)"

    def issue(self, name, number, url, body, labels, assignees):
        return {
            "iid": number,
            "web_url": url,
            "description": body,
            "labels": labels,
            "assignees": [{"username": each} for each in assignees],
        }

    def route(self, name, method, path, given):
        match method, path:
            case "GET", ["repository", "branches", branch]:
                return 200, {"protected": (name, unquote(branch)) in self.protected}
            case "GET", ["issues"]:
                found = [
                    each
                    for each in self.issues[name]
                    if given.get("search", "") in each["title"]
                    and not (each.get("confidential") and given.get("confidential") == "false")
                ]
                return 200, self.paged(found, given)
            case "GET", ["issues", number] if int(number) <= len(self.issues[name]):
                return 200, self.issues[name][int(number) - 1]
            case "GET", ["merge_requests"]:
                ends = given["source_branch"], given["target_branch"]
                found = self.find(name, *ends, given.get("state", "all"))
                from_a_fork = _merge_request(f"{self.url}/{quote(name)}/pull/99", source=2)
                return 200, [from_a_fork, *(_merge_request(each.url) for each in found)]
            case "POST", ["merge_requests"]:
                fields = ["source_branch", "target_branch", "title", "description"]
                url = self.open(name, *map(given.get, fields))
                return (201, _merge_request(url)) if url else (409, {"message": ["It exists"]})
            case "POST", ["statuses", commit]:
                passed = {"success": True, "failed": False}[given["state"]]
                self._statuses[name, commit][given["name"]] = passed, given["description"]
                return 201, {"id": 1}
        return 404, {"error": "404 Not Found"}


def _merge_request(url, source=1):
    return {"web_url": url, "source_project_id": source, "target_project_id": 1}


class _Handler(git_http._Handler):
    def do_GET(self):  # noqa: N802
        if not self.path.startswith("/api/"):
            return super().do_GET()
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, content = self.server.answer(
            self.command, self.path, self.headers["authorization"], body
        )
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(content)

    do_POST = do_GET  # noqa: N815
