"""`graft-pre-tool`: a coding assistant's hook, which asks the host about each tool call.

It runs before every call, so it is a command of its own with few imports. The assistant goes ahead
after any exit status but 2, and after a hook that it tires of, so every fault here must end in 2.
"""

import json
import os
import sys
import threading
import urllib.error
import urllib.request
from typing import Any, NoReturn
from urllib.parse import quote

from grafthost.cli import remotes
from grafthost.common import paths
from grafthost.errors import GraftError

BLOCK = 2
PATIENCE_SECONDS = 10


def main() -> None:
    deadline = threading.Timer(PATIENCE_SECONDS, _block, [f"no answer in {PATIENCE_SECONDS} s"])
    deadline.daemon = True
    deadline.start()
    try:
        ruling = _ask(_host(), sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf"))
        decision = {
            "hookEventName": "PreToolUse",
            "permissionDecision": ruling["decision"],
            "permissionDecisionReason": f"Graft: {ruling['reason']}",
        }
        if ruling["decision"] != "abstain":
            print(json.dumps({"hookSpecificOutput": decision}), flush=True)
    except BaseException as error:  # noqa: BLE001 - see above
        _block(str(error))


def _host() -> remotes.Login:
    if login := remotes.current():
        return login
    if sys.platform == "linux" and (login := remotes.on_this_machine(paths.home())):
        return login
    raise GraftError("no host is running here; start `graft serve`, or run `graft login URL`")


def _ask(login: remotes.Login, call: bytes) -> Any:
    request = urllib.request.Request(f"{login.url}/api/assistants/tool-calls", call)
    request.add_unredirected_header("authorization", f"Bearer {login.token}")
    if team := os.environ.get("GRAFT_TEAM"):
        request.add_header("graft-team", quote(team))
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({} if login.url.startswith("http:") else None),
        urllib.request.HTTPSHandler(context=None if login.trust is True else login.trust or None),
    )
    try:
        with opener.open(request) as answer:
            return json.load(answer)
    except urllib.error.HTTPError as refusal:
        said = refusal.read(500).decode(errors="replace")
        raise GraftError(f"{login.url} answered {refusal.code}: {said}") from None
    except urllib.error.URLError as error:
        raise GraftError(f"cannot reach the host at {login.url}: {error.reason}") from None


def _block(why: str) -> NoReturn:
    try:
        print(f"Graft could not rule on this call, so it is blocked: {why}", file=sys.stderr)
        sys.stderr.flush()
    finally:
        os._exit(BLOCK)  # from any thread
