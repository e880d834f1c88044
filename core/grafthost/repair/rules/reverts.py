"""When nothing better is found: undo as little of the author's work as will pass."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice, pairwise

from grafthost.evidence.suites import is_test_file
from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools.loose_ends import loose_ends
from grafthost.repair.rules.tools.snapshots import Changes, Snapshot

# Each that is offered costs a verification.
MAX_HUNKS, MAX_FILES, MAX_COMMITS = 4, 3, 3
MAX_CONSIDERED = 40
MAX_LINES = 5_000  # comparing lines takes quadratic time


def smallest_revert(case: Case) -> Iterator[Remedy]:
    if case.base is None:
        return
    good, now = case.history.at(case.base), case.now
    own = good.importable | now.importable
    everything = _undoing(good, now, good.differing_from(now))
    seen: list[Changes] = [{}, everything]

    def is_worth_trying(remedy: Remedy) -> bool:
        """Half of a change can load and pass, and still use a name that the other half defined."""
        if remedy.files in seen:
            return False
        seen.append(remedy.files)
        after = now.changed(remedy.files)
        modules = [now.name_of(path) for path in remedy.files if path.endswith(".py")]
        touched = {*remedy.files, *after.mentioning(filter(None, modules))}
        left = loose_ends(after, touched, own)
        where = {path for path, _ in left}
        return left <= loose_ends(good, where, own) | loose_ends(now, where, own)

    suspects = _suspects(case, everything)
    for remedies, limit in (
        (_hunks(case, good, suspects), MAX_HUNKS),
        (_files(case, case.base, suspects), MAX_FILES),
        (_commits(case, case.base), MAX_COMMITS),
    ):
        yield from islice(filter(is_worth_trying, islice(remedies, MAX_CONSIDERED)), limit)
    if everything:
        yield Remedy(f"Revert everything since {case.base[:10]}", everything, is_revert=True)


def _suspects(case: Case, changed: Changes) -> list[str]:
    """The changed files that could be at fault, the likeliest first."""
    passed_through = [path for path, _ in case.places if path in changed]
    others = [path for path in changed if not is_test_file(path)]
    others.sort(key=lambda path: (path not in case.failure.message, not path.endswith(".py")))
    unread = ("readme", "changelog", "docs/", ".git")
    return [
        *dict.fromkeys([*passed_through, *(p for p in others if not p.lower().startswith(unread))])
    ]


def _hunks(case: Case, good: Snapshot, suspects: list[str]) -> Iterator[Remedy]:
    for path in suspects:
        old, new = _lines(good, path), _lines(case.now, path)
        if not (old and new):
            continue
        failing = next((line for place, line in case.places if place == path), 0)
        hunks = [each[1:] for each in _compared(old, new).get_opcodes() if each[0] != "equal"]
        hunks.sort(key=lambda hunk: max(hunk[2] + 1 - failing, failing - hunk[3], 0))
        for old_start, old_end, start, end in hunks:
            content = b"".join([*new[:start], *old[old_start:old_end], *new[end:]])
            summary = f"Revert the change at line {start + 1} of {path}"
            yield Remedy(summary, {path: content}, is_revert=True)


def _files(case: Case, base: str, suspects: list[str]) -> Iterator[Remedy]:
    renames = case.history.renames(base, case.failure.origin.commit)
    partners = renames | {new: old for old, new in renames.items()}
    for path in suspects:
        files = _undoing(case.history.at(base), case.now, [path, partners.get(path, path)])
        yield Remedy(f"Revert {' and '.join(files)} to {base[:10]}", files, is_revert=True)


def _commits(case: Case, base: str) -> Iterator[Remedy]:
    line = [case.failure.origin.commit, *case.earlier]
    for commit, parent in pairwise(line[: line.index(base) + 1]):
        before, after = case.history.at(parent), case.history.at(commit)
        files = _undoing(before, after, before.differing_from(after))
        since = [path for path in files if after.files.get(path) != case.now.files.get(path)]
        merged = {
            path: _merged(*(_lines(s, path) for s in (before, after, case.now))) for path in since
        }
        if None not in merged.values():
            yield Remedy(f"Revert the commit {commit[:10]}", files | merged, is_revert=True)


def _undoing(before: Snapshot, after: Snapshot, paths: list[str]) -> dict[str, bytes | None]:
    changed = [path for path in paths if before.files.get(path) != after.files.get(path)]
    return {path: before.read(path) if path in before.files else None for path in changed}


def _merged(before: list[bytes], after: list[bytes], now: list[bytes]) -> bytes | None:
    """Undo a change in a file that has changed since. None if the two changes touch."""
    if not (before and after and now):
        return None
    untouched, lines = _compared(after, now).get_matching_blocks(), list(now)
    for kind, old_start, old_end, start, end in reversed(_compared(before, after).get_opcodes()):
        if kind != "equal":
            shifts = [b - a for a, b, size in untouched if size and a <= start and end <= a + size]
            if len(shifts) != 1:
                return None
            lines[start + shifts[0] : end + shifts[0]] = before[old_start:old_end]
    return b"".join(lines)


def _lines(files: Snapshot, path: str) -> list[bytes]:
    """None of a file that is missing, binary or very long."""
    content = files.read(path)
    lines = content.splitlines(keepends=True)
    return [] if b"\0" in content or len(lines) > MAX_LINES else lines


def _compared(old: list[bytes], new: list[bytes]) -> SequenceMatcher[bytes]:
    return SequenceMatcher(None, old, new)
