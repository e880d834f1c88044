"""Reads a file's imports, and points them somewhere else."""

import ast
import keyword
from collections.abc import Callable, Iterable, Iterator

from grafthost.repair.rules.tools.code import Code, Edit, dotted
from grafthost.repair.rules.tools.snapshots import Snapshot

# From the full name of a module, or of something in one, to its new full name, if it has one.
Redirect = Callable[[str], str | None]
MAX_REWRITES = 200
_SOURCE = r"from\s*([\w.\s\\]+?)\s*\bimport\b"


def references(files: Snapshot, path: str, code: Code) -> Iterator[tuple[str, ast.AST]]:
    """The full name of each thing that the file imports, or reaches through what it imports."""
    bound = {}
    for statement in code.every(ast.Import, ast.ImportFrom):
        assert isinstance(statement, ast.Import | ast.ImportFrom)
        for alias in statement.names:
            name, local = alias.name, alias.asname or alias.name.partition(".")[0]
            if isinstance(statement, ast.ImportFrom):
                name = bound[local] = f"{files.source_of(statement, path)}.{name}"
            else:
                bound[local] = name if alias.asname else local
            yield name, alias
    bound = {local: name for local, name in bound.items() if code.bindings(local) == 1}
    for node in code.every(ast.Attribute):
        first, _, rest = (dotted(node) or "").partition(".")
        if first in bound:
            yield f"{bound[first]}.{rest}", node


def redirected(files: Snapshot, names: Iterable[str], redirect: Redirect) -> dict[str, bytes]:
    """New contents for each module that imports one of these names, or something in one."""
    contents = (
        (path, code.content, rewritten(files, path, code, redirect))
        for path, code in files.modules(files.mentioning(names))
    )
    return {path: new for path, old, new in contents if new != old}


def rewritten(files: Snapshot, path: str, code: Code, redirect: Redirect) -> bytes:
    # One import at a time, since the edits of two could overlap.
    for _ in range(MAX_REWRITES):
        edits = next(_rewrites(files, path, code, redirect), None)
        if not edits or not (edited := Code.parse(code.edited(edits))):
            break
        code = edited
    return code.content


def statement_for(name: str, local: str | None = None) -> str:
    """The statement that imports a full name, under its last part unless given another."""
    module, _, last = name.rpartition(".")
    return f"{f'from {module} ' if module else ''}import {_aliased(last, local or last)}"


def _rewrites(files: Snapshot, path: str, code: Code, redirect: Redirect) -> Iterator[list[Edit]]:
    for plain in code.every(ast.Import):
        for alias in plain.names:
            if new := redirect(alias.name):
                yield _rewrite_plain(code, alias, new)
    for statement in code.every(ast.ImportFrom):
        source = files.source_of(statement, path)
        targets = [redirect(f"{source}.{alias.name}") for alias in statement.names]
        if any(targets):
            package = files.package_of(path) if statement.level else ""
            yield _rewrite_from(code, statement, [t and _relative(t, package) for t in targets])
    for name, node in references(files, path, code):
        if isinstance(node, ast.Attribute) and (new := redirect(name)):
            yield _rewrite_attribute(code, node, name, new)


def _rewrite_plain(code: Code, alias: ast.alias, new: str) -> list[Edit]:
    old = alias.name
    if alias.asname:
        return [code.replacing(alias, _aliased(new, alias.asname))]
    if "." in old or ("." not in new and _can_rename(code, old, new)):
        return [code.replacing(alias, new), *code.renaming(old, new)]
    return [code.replacing(alias, _aliased(new, old))]


def _rewrite_from(code: Code, statement: ast.ImportFrom, targets: list[str | None]) -> list[Edit]:
    aliases = statement.names
    homes = {target and _split(target)[0] for target in targets}
    index, target = next((index, target) for index, target in enumerate(targets) if target)
    (home, name), alias = _split(target), aliases[index]
    if (
        home
        and homes == {home}
        and [_split(t or "")[1] for t in targets] == [a.name for a in aliases]
    ):
        return [code.replacing_in(statement, _SOURCE, home)]
    local, edits = alias.asname or alias.name, []
    if not alias.asname and _can_rename(code, local, name):
        local, edits = name, code.renaming(local, name)
    if home == "." * statement.level + (statement.module or ""):
        return [code.replacing(alias, _aliased(name, local)), *edits]
    line = f"{f'from {home} ' if home else ''}import {_aliased(name, local)}"
    if len(aliases) == 1:
        return [code.replacing(statement, line), *edits]
    start, end = code.span(alias)
    if alias is aliases[-1]:
        start = code.span(aliases[-2])[1]
    else:
        end = code.span(aliases[index + 1])[0]
    return [code.adding_before(statement, line), Edit(start, end, ""), *edits]


def _rewrite_attribute(code: Code, node: ast.Attribute, old: str, new: str) -> list[Edit]:
    home, _, name = new.rpartition(".")
    if home == old.rpartition(".")[0]:
        return [code.replacing_in(node, r"(\w+)$", name)]
    uses = code.renaming(ast.unparse(node), name)
    return [code.importing(statement_for(new)), *uses] if uses and not code.mentions(name) else []


def _can_rename(code: Code, old: str, new: str) -> bool:
    """Else the old name is kept with `as`: another scope or a re-export may depend on it."""
    uses = sum(node.id == old for node in code.every(ast.Name))
    is_plain = uses == len(code.renaming(old, new)) > 0 and "__all__" not in code.globals
    return (
        is_plain and code.bindings(old) == 1 and not (code.mentions(new) or keyword.iskeyword(new))
    )


def _aliased(name: str, local: str) -> str:
    return name if name == local else f"{name} as {local}"


def _relative(name: str, package: str) -> str:
    """The name as seen from inside the package, if they have the same top."""
    ours, theirs = package.split("."), name.split(".")
    shared = max(n for n in range(len(theirs)) if ours[:n] == theirs[:n])
    return "." * (len(ours) - shared + 1) + ".".join(theirs[shared:]) if shared else name


def _split(name: str) -> tuple[str, str]:
    """`a.b` is `b` from `a`, and `..b` is `b` from `..`."""
    home, dot, last = name.rpartition(".")
    return home if home.strip(".") else home + dot, last
