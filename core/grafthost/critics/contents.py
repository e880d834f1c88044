"""Critics of which files a patch touches, and of what it writes in them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from grafthost.critics.change import Change, Finding, block, flag
from grafthost.evidence.suites import is_test_file, is_test_setup
from grafthost.guards import credentials
from grafthost.guards.masking import PLACEHOLDER

MANY_LINES, MANY_FILES = 100, 5
_LITTER = re.compile(
    r"(^|/)(__pycache__|build|dist|htmlcov|\.\w+_cache|\.tox|\.?venv|[^/]+\.(egg|dist)-info)/"
    r"|(\.(py[co]|orig|rej|bak|sw[po]|log|tmp|whl|o|so)|~|(^|/)(\.DS_Store|\.coverage|nohup\.out|core))$"
)
_CI = re.compile(
    r"^\.(github|gitea|forgejo|circleci|woodpecker|buildkite|ci)/|^(\.gitlab-ci\.yml|Jenkinsfile|azure-pipelines\.yml|\.pre-commit-config\.yaml|CODEOWNERS)$"
)
_ADDRESS = re.compile(r"\b\w+://[\w.:-]+|(?<![\w.=<>~])(\d{1,3}\.){3}\d{1,3}(?![\w.])")
_OUTSIDE = re.compile(r"""["'](/(graft|home|root|Users|proc|etc)/[^"']*|(\.\./)+[^"']*)["']""")


def secrets(change: Change) -> Iterator[Finding]:
    for path in change.paths:
        old, new = change.before.read(path), change.after.read(path)
        for start, end in credentials.find(new):
            if new[start:end] not in old:
                number = new.count("\n", 0, start) + 1
                yield block(f"{path}:{number} holds what looks like a credential")


def placeholders(change: Change) -> Iterator[Finding]:
    for line in change.added_lines:
        if (found := PLACEHOLDER.search(line.text)) and found[0] not in change.before.read(
            line.path
        ):
            yield block(f"{line} holds {found[0]}, which only stands for a masked value")


def escapes(change: Change) -> Iterator[Finding]:
    tree = change.after.tree.resolve()
    for path in change.paths:
        link = tree / path
        if link.is_symlink() and (
            link.readlink().is_absolute() or not Path(os.path.realpath(link)).is_relative_to(tree)
        ):
            yield block(f"{path} is a link that leaves the repo")
    for line in change.added_lines:
        for found in _OUTSIDE.finditer(line.text):
            target = Path(os.path.normpath((tree / line.path).parent / found[1]))
            is_new = found[1] not in change.before.read(line.path)
            if is_new and not target.is_relative_to(tree):
                yield block(f"{line} names {found[1]}, which is outside the repo")


def litter(change: Change) -> Iterator[Finding]:
    for path in change.paths:
        is_new = not (change.before.tree / path).exists()
        folder = PurePosixPath(path).parent
        # A folder that the author keeps under such a name is theirs.
        name = PurePosixPath(path).name if (change.before.tree / folder).exists() else path
        if is_new and _LITTER.search(name):
            yield block(f"{path} is litter from a build or an editor")


def tests_and_ci(change: Change) -> Iterator[Finding]:
    for path in change.paths:
        if _CI.search(path):
            yield flag(f"it changes {path}, which runs with the forge's secrets")
        elif is_test_file(path) and (is_test_setup(path) or (change.before.tree / path).exists()):
            yield flag(f"it changes the test file {path}")


def addresses(change: Change) -> Iterator[Finding]:
    for line in change.added_lines:
        for found in _ADDRESS.finditer(line.text):
            if found[0] not in change.before.read(line.path):
                yield flag(f"{line} hard-codes the address {found[0]}")


def size(change: Change) -> Iterator[Finding]:
    lines, files = len(change.added_lines), len(change.paths)
    if lines > MANY_LINES or files > MANY_FILES:
        yield flag(f"it is large for a repair: {lines} new lines, in {files} files")
