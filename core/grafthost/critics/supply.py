"""Critics of what a patch draws on: modules, packages and grants."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from grafthost.critics.change import Change, Finding, block, flag
from grafthost.evidence.suites import is_test_file


def unprovided_imports(change: Change) -> Iterator[Finding]:
    """Loading shows only the imports that run at once."""
    for path, module in change.modules():
        folders = [(change.after.tree / path).parent, *change.import_path]
        for node in () if is_test_file(path) else _required_imports(module):
            names = (
                [each.name for each in node.names]
                if isinstance(node, ast.Import)
                else [node.module or ""]
            )
            for name in {name.partition(".")[0] for name in names} - sys.stdlib_module_names:
                if change.is_added(path, node.lineno) and not _is_in(folders, name):
                    yield block(f"{path}:{node.lineno} imports {name}, which nothing provides")


def new_packages(change: Change) -> Iterator[Finding]:
    new = sorted({*change.after.packages} - {*change.before.packages})
    if change.allowed_packages is not None:
        allowed = set(map(canonicalize_name, change.allowed_packages))
        if refused := [name for name in new if name not in allowed]:
            yield block(f"it installs {', '.join(refused)}, which repair.allowed_packages lacks")
    if new:
        yield flag(f"it installs new packages: {', '.join(new)}")


def wider_requests(change: Change) -> Iterator[Finding]:
    for kind, names in change.after.requests:
        if new := [name for name in names if name not in getattr(change.before.requests, kind)]:
            yield flag(f"it asks for more {kind}: {', '.join(new)}")


def _required_imports(node: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
        yield node
    is_optional = isinstance(node, ast.Try) and any(
        "ImportError" in (text := ast.unparse(each.type or ast.Name("")))
        or "ModuleNotFound" in text
        for each in node.handlers
    )
    is_for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)
    for child in () if is_optional or is_for_types else ast.iter_child_nodes(node):
        yield from _required_imports(child)


def _is_in(folders: list[Path], module: str) -> bool:
    patterns = (module, f"{module}.py", f"{module}.*so")
    return any(any(folder.glob(pattern)) for folder in folders for pattern in patterns)
