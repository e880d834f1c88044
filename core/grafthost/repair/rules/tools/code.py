"""A Python file that can be edited without changing any other byte of it."""

import ast
import builtins
import io
import re
import symtable
import tokenize
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, TypeVar

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Placed = ast.stmt | ast.expr | ast.alias | ast.arg
_ALWAYS_THERE = {*dir(builtins), "__file__", "__path__", "__class__", "__annotations__"}


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def spliced(text: str, edits: Iterable[Edit]) -> str:
    """Insertions at one place keep their order, and come before a replacement there."""
    pieces, done = [], 0
    for start, end, new in sorted(dict.fromkeys(edits), key=lambda edit: edit[:2]):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def newline_of(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


class Code:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self._encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        self.text = content.decode(self._encoding)
        self.tree = ast.parse(self.text)
        self._scope = symtable.symtable(self.text, "<repo>", "exec")
        self._lines = io.StringIO(self.text, newline="").readlines()
        self._starts = [0, *accumulate(map(len, self._lines))]
        self.newline = newline_of(self.text)

    @classmethod
    def parse(cls, content: bytes) -> "Code | None":
        try:
            return cls(content)
        except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
            return None

    def every(self, *kinds: type[Node], within: ast.AST | None = None) -> list[Node]:
        nodes = ast.walk(within) if within else self._nodes
        return [node for node in nodes if isinstance(node, kinds)]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def definitions(self) -> dict[str, ast.stmt]:
        """The functions, classes and variables at the top of the file."""
        found: dict[str, ast.stmt] = {}
        for node in self.tree.body:
            match node:
                case (
                    ast.FunctionDef(name=name)
                    | ast.AsyncFunctionDef(name=name)
                    | ast.ClassDef(name=name)
                    | ast.Assign(targets=[ast.Name(id=name)])
                    | ast.AnnAssign(target=ast.Name(id=name))
                ):
                    found[name] = node
        return found

    @cached_property
    def globals(self) -> set[str]:
        return {
            symbol.get_name()
            for scope in _scopes(self._scope)
            for symbol in scope.get_symbols()
            if (scope is self._scope or symbol.is_declared_global())
            and (symbol.is_assigned() or symbol.is_imported())
        }

    @cached_property
    def is_open_ended(self) -> bool:
        """Whether it may have globals that reading it does not show."""
        return "__getattr__" in self.globals or any(a.name == "*" for a in self.every(ast.alias))

    @cached_property
    def undefined(self) -> set[str]:
        used = {
            symbol.get_name()
            for scope in _scopes(self._scope)
            for symbol in scope.get_symbols()
            if symbol.is_referenced() and symbol.is_global()
        }
        return set() if self.is_open_ended else used - self.globals - _ALWAYS_THERE

    def bindings(self, name: str) -> int:
        """In how many scopes the name is given a meaning."""
        symbols = (s.lookup(name) for s in _scopes(self._scope) if name in s.get_identifiers())
        return sum(s.is_assigned() or s.is_imported() or s.is_parameter() for s in symbols)

    def mentions(self, name: str) -> bool:
        return any(name in scope.get_identifiers() for scope in _scopes(self._scope))

    def span(self, node: Placed) -> tuple[int, int]:
        assert node.end_lineno and node.end_col_offset is not None
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def replacing(self, node: Placed, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def replacing_in(self, node: Placed, pattern: str, text: str) -> Edit:
        """Replace the pattern's first group, where it first matches in the node."""
        found = re.compile(pattern).search(self.text, *self.span(node))
        assert found
        return Edit(*found.span(1), text)

    def renaming(self, old: str, new: str, within: ast.AST | None = None) -> list[Edit]:
        """Replace each use of a name, or of a dotted name."""
        uses: list[ast.expr] = self.every(ast.Name, ast.Attribute, within=within)
        edits = (self.replacing(node, new) for node in uses if dotted(node) == old)
        # Before Python 3.12, a name in an f-string can be given the wrong place.
        return [edit for edit in edits if "".join(self.text[edit.start : edit.end].split()) == old]

    def adding_before(self, node: ast.stmt, line: str) -> Edit:
        start = self.span(node)[0]
        indent = self.text[self._starts[node.lineno - 1] : start]
        return Edit(start, start, line + ("; " if indent.strip() else self.newline + indent))

    def adding_line(self, number: int, text: str) -> Edit:
        """Add a line above this one, indented like it."""
        line, start = self._lines[number - 1], self._starts[number - 1]
        return Edit(start, start, line[: len(line) - len(line.lstrip())] + text + self.newline)

    def importing(self, statement: str) -> Edit:
        """Add an import above the file's others, and below what has to come first."""
        body = self.tree.body[ast.get_docstring(self.tree) is not None :]
        first = next(node for node in body if getattr(node, "module", "") != "__future__")
        if isinstance(first, ast.Import | ast.ImportFrom):
            return self.adding_before(first, statement)
        line = min(node.lineno for node in [first, *getattr(first, "decorator_list", ())])
        return self.adding_line(line, statement + self.newline)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        return spliced(self.text, edits).encode(self._encoding, "backslashreplace")

    def _offset(self, line: int, utf8_column: int) -> int:
        before = self._lines[line - 1].encode()[:utf8_column]
        return self._starts[line - 1] + len(before.decode(errors="ignore"))


def dotted(node: ast.AST) -> str | None:
    """`a.b.c`, if that is all that the node is."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(names)]) if isinstance(node, ast.Name) else None


def _scopes(scope: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    yield scope
    for child in scope.get_children():
        yield from _scopes(child)
