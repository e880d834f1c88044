"""A library moved something, unchanged, and the repo imports it from where it was."""

import collections.abc
from collections.abc import Iterator

from packaging.requirements import Requirement

from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools import declarations
from grafthost.repair.rules.tools.imports import redirected
from grafthost.repair.rules.tools.symptoms import missing_member, missing_module

_MESSAGES = ("AIMessage", "BaseMessage", "HumanMessage", "SystemMessage")
# The old module, the new one, the package that has it, and the names that moved.
_MOVES = [
    ("collections", "collections.abc", None, collections.abc.__all__),
    ("fractions", "math", None, ["gcd"]),
    ("flask", "markupsafe", "markupsafe", ["Markup", "escape"]),
    ("jinja2", "markupsafe", "markupsafe", ["Markup", "escape"]),
    (
        "langchain.prompts",
        "langchain_core.prompts",
        "langchain-core",
        ["ChatPromptTemplate", "MessagesPlaceholder", "PromptTemplate"],
    ),
    ("langchain.schema", "langchain_core.documents", "langchain-core", ["Document"]),
    ("langchain.schema", "langchain_core.messages", "langchain-core", _MESSAGES),
    ("langchain.schema", "langchain_core.output_parsers", "langchain-core", ["StrOutputParser"]),
    (
        "langchain.text_splitter",
        "langchain_text_splitters",
        "langchain-text-splitters",
        ["CharacterTextSplitter", "RecursiveCharacterTextSplitter"],
    ),
]
NEW_NAMES = {f"{old}.{name}": f"{new}.{name}" for old, new, _, names in _MOVES for name in names}


def moved_in_a_library(case: Case) -> Iterator[Remedy]:
    missing = missing_module(case) or ".".join(missing_member(case) or ())
    old = [name for name in NEW_NAMES if f"{name}.".startswith(f"{missing}.")]
    # If the whole library is missing, it is only undeclared.
    if "." not in missing or not old or missing.partition(".")[0] in case.now.importable:
        return
    if not (files := redirected(case.now, NEW_NAMES, NEW_NAMES.get)):
        return
    imported = b"".join(files.values())
    used = {new: package for _, new, package, _ in _MOVES if f"from {new} ".encode() in imported}
    packages = sorted(set(filter(None, used.values())) - declarations.declared(case.now).keys())
    files |= declarations.with_added(case.now, map(Requirement, packages))
    yield Remedy(f"Import from {' and '.join(used)}, as {missing} has moved", files)
