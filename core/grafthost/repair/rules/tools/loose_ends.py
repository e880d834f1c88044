"""What reading alone shows to be broken, even on a path that no test or event takes."""

from collections.abc import Collection

from grafthost.repair.rules.tools.imports import references
from grafthost.repair.rules.tools.snapshots import Snapshot


def loose_ends(files: Snapshot, paths: Collection[str], own: set[str]) -> set[tuple[str, str]]:
    """Each of the files with a name that it uses and nothing defines.

    `own` holds the names of the modules that the repo has, or should have.
    """
    sources = (path for path in paths if path in files.files and path.endswith(".py"))
    found = {(path, "its syntax") for path in sources if not files.code(path)}
    for path, code in files.modules(paths):
        found |= {(path, name) for name in code.undefined}
        for name, _ in references(files, path, code):
            module, _dot, last = name.rpartition(".")
            is_ours = name in own or (module in own and not last.startswith("__"))
            if is_ours and name not in files.importable and not files.offers(module, last):
                found.add((path, name))
    return found
