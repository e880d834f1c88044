"""A module of the repo was renamed or moved, and an import of it was left behind."""

from collections.abc import Iterator

from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools.moves import Moves
from grafthost.repair.rules.tools.symptoms import missing_member, missing_module


def moved_module(case: Case) -> Iterator[Remedy]:
    missing = missing_module(case) or ".".join(missing_member(case) or ())
    if not (missing or case.symptom("attempted relative import")):
        return
    paths = case.now.paths_for(missing) if missing else []
    folders = [path.removesuffix(".py") for path in paths]  # a package may lack an __init__.py
    moves = Moves(case, [*paths, *folders])
    new = moves.modules.get(missing)
    has_failed_where_it_moved = any(path in moves.files.values() for path, _ in case.places)
    if not (new or has_failed_where_it_moved):
        return
    files = moves.imports()
    if files:
        summary = (
            f"Import {new}, as {missing} was renamed" if new else "Follow the files that moved"
        )
        yield Remedy(summary, files)
    # For tests that use the old name, and for imports by a string.
    if forwarders := moves.forwarders([missing]):
        summary = f"Keep {missing} importable, as it was renamed"
        yield Remedy(summary + f", and import {new}" * bool(files and new), files | forwarders)
