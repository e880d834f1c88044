"""Carries a change over to another commit, as a cherry-pick does. Everything here blocks."""

from merge3 import Merge3

from grafthost.repos.mirror import Mirror


def carry(mirror: Mirror, old: str, new: str, onto: str, message: str) -> str | None:
    """Commit the change from `old` to `new` on top of `onto`, or return None if they conflict."""
    files: dict[str, bytes | None] = {}
    for path in {path for pair in mirror.changes(old, new) for path in pair if path}:
        base, wanted, current = (mirror.read(commit, path) for commit in (old, new, onto))
        if current in (base, wanted):
            files[path] = wanted
        elif base is None or wanted is None or current is None:
            return None
        else:
            merged = Merge3(
                base.splitlines(True), wanted.splitlines(True), current.splitlines(True)
            )
            if any(region[0] == "conflict" for region in merged.merge_regions()):
                return None
            files[path] = b"".join(merged.merge_lines())
    return mirror.edit(onto, files, message)
