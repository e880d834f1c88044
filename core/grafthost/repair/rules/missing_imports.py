"""A file uses a name that it does not import."""

import ast
import importlib
from collections.abc import Iterator

from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools.code import Code, dotted
from grafthost.repair.rules.tools.symptoms import missing_global

# Harmless for the host to import, which shows whether they have what the file asks of them.
STANDARD = {
    *("asyncio", "base64", "collections", "csv", "dataclasses", "datetime", "decimal", "functools"),
    *("hashlib", "html", "io", "itertools", "json", "logging", "math", "os", "pathlib", "random"),
    *("re", "shlex", "shutil", "statistics", "string", "subprocess", "sys", "tempfile", "textwrap"),
    *("time", "typing", "unicodedata", "uuid"),
}


def missing_import(case: Case) -> Iterator[Remedy]:
    path, name = missing_global(case) or ("", "")
    if not (code := case.now.code(path)):
        return
    found = {each: _import_of(case, path, code, each) for each in sorted(code.undefined)}
    if found[name]:
        statements = {each: statement for each, statement in found.items() if statement}
        content = code.edited(map(code.importing, statements.values()))
        yield Remedy(f"Import {', '.join(statements)} in {path}", {path: content})


def _import_of(case: Case, path: str, code: Code, name: str) -> str | None:
    """As the file used to import it, or else as the standard library has it."""
    for before in case.versions(path):
        if (old := before.code(path)) and old.bindings(name):
            return _statement_in(old, name)
    uses = sum(node.id == name for node in code.every(ast.Name))
    asked = [node.attr for node in code.every(ast.Attribute) if dotted(node.value) == name]
    if name in STANDARD and name not in case.now.importable and len(asked) == uses:
        module = importlib.import_module(name)
        return f"import {name}" if all(hasattr(module, each) for each in asked) else None
    return None


def _statement_in(code: Code, name: str) -> str | None:
    for node in code.tree.body:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (alias.asname or alias.name.partition(".")[0]) == name:
                if isinstance(node, ast.ImportFrom):
                    return ast.unparse(ast.ImportFrom(node.module, [alias], node.level))
                return ast.unparse(ast.Import([alias]))
    return None
