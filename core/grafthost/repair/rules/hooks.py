"""A hook, one of its arguments or its marker is misspelt, or the marker is missing."""

import ast
import difflib
from collections.abc import Iterable, Iterator

from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools.code import Code, Edit, Function, dotted

PROJECT = "grafthost"
HOOKS = {"graft_run": ("event", "host"), "graft_tools": ()}
Mend = tuple[str, list[Edit]]


def misspelt_hook(case: Case) -> Iterator[Remedy]:
    if case.failure.kind != "hook":
        return
    # pluggy stops at the first fault, so all that the file has are mended together.
    modules = list(case.now.modules(case.now.mentioning(["graft", "hookimpl"])))
    named = [each for each in modules if case.now.name_of(each[0]) in case.failure.message]
    for path, code in (named or modules)[:3]:
        if mends := list(_mends(code)):
            summary = "; ".join(dict.fromkeys(words for words, _ in mends))
            content = code.edited(edit for _, edits in mends for edit in edits)
            yield Remedy(f"In {path}, {summary}", {path: content})


def _mends(code: Code) -> Iterator[Mend]:
    for scope in [code.tree, *code.every(ast.ClassDef)]:
        assert isinstance(scope, ast.Module | ast.ClassDef)
        functions = [node for node in scope.body if isinstance(node, Function)]
        for hook, function in _hooks(code, functions).items():
            if function.name != hook:
                edits = [code.replacing_in(function, r"def\s+(\w+)", hook)]
                edits += code.renaming(function.name, hook)
                yield f"rename {function.name} to {hook}", edits
            yield from _arguments(code, function, hook, is_method=scope is not code.tree)
            yield from _marker(code, function, hook)


def _hooks(code: Code, functions: list[Function]) -> dict[str, Function]:
    """The function that is, or alone was meant to be, each hook."""
    found = {function.name: function for function in functions if function.name in HOOKS}
    for hook in HOOKS.keys() - found.keys():
        near = [
            function
            for function in functions
            if _nearest(function.name, HOOKS, 0.8) == hook
            # Beside a real hook, an unmarked function is only a helper.
            if _is_marked(code, function) or not any(each.name in HOOKS for each in functions)
        ]
        if len(near) == 1:
            found[hook] = near[0]
    return dict(sorted(found.items()))


def _arguments(code: Code, function: Function, hook: str, is_method: bool) -> Iterator[Mend]:
    given = function.args.args[: len(function.args.args) - len(function.args.defaults)]
    every = [node.arg for node in code.every(ast.arg, within=function)]
    taken = {*every, *(node.id for node in code.every(ast.Name, within=function))}
    for argument in given[is_method:]:
        old, new = argument.arg, _nearest(argument.arg, set(HOOKS[hook]) - taken, 0.7)
        if (
            new
            and old not in HOOKS[hook]
            and every.count(old) == 1
            and _is_an_object(code, function, old)
        ):
            taken.add(new)
            uses = [edit for each in function.body for edit in code.renaming(old, new, each)]
            edits = [code.replacing_in(argument, r"(\w+)", new), *uses]
            yield f"rename the argument {old} to {new}", edits


def _is_an_object(code: Code, function: Function, name: str) -> bool:
    """An event or a host is only asked for attributes, or passed on. `hosts` may be a list."""
    asked = [node.value for node in code.every(ast.Attribute, within=function)]
    for call in code.every(ast.Call, within=function):
        asked += [*call.args, *(keyword.value for keyword in call.keywords)]
    return all(node in asked for node in code.every(ast.Name, within=function) if node.id == name)


def _marker(code: Code, function: Function, hook: str) -> Iterator[Mend]:
    markers = _markers(code)
    if _is_marked(code, function):
        for call in _marker_calls(function, markers):
            match call.args:
                case [ast.Constant(value=str(project)) as name] if project != PROJECT:
                    edit = code.replacing_in(name, r"""["']([^"']*)["']""", PROJECT)
                    yield f"name the project {PROJECT} in the marker", [edit]
        return
    ours = [name for name, call in markers.items() if PROJECT in ast.unparse(call)]
    ours += [name for name in code.globals - markers.keys() if name == "hookimpl"]
    decorator = ours[0] if ours else f'pluggy.HookimplMarker("{PROJECT}")'
    # Outermost, so that it marks what the other decorators make.
    first = min(node.lineno for node in [function, *function.decorator_list])
    edits = [code.adding_line(first, f"@{decorator}")]
    if not ours and "pluggy" not in code.globals:
        edits.insert(0, code.importing("import pluggy"))
    yield f"mark {hook} as a hook", edits


def _markers(code: Code) -> dict[str, ast.Call]:
    values = {name: getattr(node, "value", None) for name, node in code.definitions.items()}
    return {name: call for name, call in values.items() if call and _makes_a_marker(call)}


def _makes_a_marker(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and (dotted(node.func) or "").endswith("HookimplMarker")


def _marker_calls(function: Function, markers: dict[str, ast.Call]) -> list[ast.Call]:
    nodes = [node for each in function.decorator_list for node in ast.walk(each)]
    inline = [node for node in nodes if isinstance(node, ast.Call) and _makes_a_marker(node)]
    return [*inline, *(markers[name] for node in nodes if (name := dotted(node)) in markers)]


def _is_marked(code: Code, function: Function) -> bool:
    imported = any("hookimpl" in ast.unparse(each) for each in function.decorator_list)
    return imported or bool(_marker_calls(function, _markers(code)))


def _nearest(word: str, choices: Iterable[str], likeness: float) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(choices), 1, likeness)), None)
