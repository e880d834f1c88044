"""What a failure says is missing, and what was installed."""

from collections.abc import Iterable

from packaging.utils import canonicalize_name

from grafthost.repair.rules.case import Case


def missing_module(case: Case) -> str | None:
    found = case.symptom(r"No module named '([\w.]+)'")
    return found[1] if found else None


def missing_member(case: Case) -> tuple[str, str] | None:
    """A module that is there, and the name that it lacks."""
    found = case.symptom(r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'")
    found = found or case.symptom(r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'")
    return (found["module"], found["name"]) if found else None


def missing_global(case: Case) -> tuple[str, str] | None:
    """A file, and a name that it uses without defining it."""
    found = case.symptom(r"NameError: name '(\w+)' is not defined")
    for path, _ in case.places if found else ():
        if found and (code := case.now.code(path)) and found[1] in code.undefined:
            return path, found[1]
    return None


def versions_of(packages: Iterable[str]) -> dict[str, str]:
    """From lines of `name==version`, by canonical name."""
    pairs = (package.partition("==") for package in packages)
    return {canonicalize_name(name): version for name, _, version in pairs}
