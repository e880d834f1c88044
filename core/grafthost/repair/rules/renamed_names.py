"""A function, class or constant was renamed or moved, and a use of it was left behind."""

from collections.abc import Iterator

from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools.imports import redirected, references, statement_for
from grafthost.repair.rules.tools.moves import definition_now
from grafthost.repair.rules.tools.symptoms import missing_global, missing_member


def renamed_name(case: Case) -> Iterator[Remedy]:
    now = case.now
    if lost := missing_global(case):
        lost = now.name_of(lost[0]), lost[1]
    module, name = lost or missing_member(case) or ("", "")
    if not (path := module and now.path_of(module)) or not (code := now.code(path)):
        return
    # Names often leave a module together, and Python reports only the first.
    users = now.modules(now.mentioning([module]))
    used = (ref.rpartition(".") for each in users for ref, _ in references(now, *each))
    gone = {last for home, _, last in used if home == module and not now.offers(module, last)}
    found = {each: definition_now(case, module, each) for each in sorted(gone | code.undefined)}
    heirs = {each: heir for each, heir in found.items() if heir}
    if name not in heirs:
        return
    edits = []
    for each in sorted(code.undefined & heirs.keys()):
        home, _, new = heirs[each].rpartition(".")
        if home != module:
            edits.append(code.importing(statement_for(heirs[each], each)))
        elif not code.bindings(each) and code.bindings(new) == 1:
            edits += code.renaming(each, new)
    own = {path: code.edited(edits)} if edits else {}
    new_names = {f"{module}.{each}": heir for each, heir in heirs.items()}
    if files := own | redirected(now.changed(own), new_names, new_names.get):
        yield Remedy(f"Use {heirs[name]}, which was {module}.{name}", files)
