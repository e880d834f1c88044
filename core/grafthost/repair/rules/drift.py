"""A dependency is no longer at the version with which the agent last worked."""

import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools import declarations
from grafthost.repair.rules.tools.symptoms import versions_of
from grafthost.repair.rules.undeclared import known_packages

MAX_SINGLES = 3
MAX_TOGETHER = 20
_MODULE = re.compile(r"site-packages/(\w+)|(?:module|from|named) '(\w+)")


def drifted_dependency(case: Case) -> Iterator[Remedy]:
    if case.last_good is None or case.failure.kind not in ("import", "run"):
        return
    good, bad = versions_of(case.last_good.packages), versions_of(case.failure.packages)
    declared = declarations.declared(case.now)
    drifted = {name: version for name, version in good.items() if bad.get(name, version) != version}
    for name in drifted.keys() & declared.keys():
        # The author asked for another version, so going back would be a revert.
        if declared[name].url or not declared[name].specifier.contains(
            good[name], prereleases=True
        ):
            del drifted[name]
    named = _named_by_the_failure(case)
    suspects = sorted(drifted, key=lambda name: (name not in named, name not in declared, name))
    groups = [[name] for name in suspects[:MAX_SINGLES]]
    for names in [*groups, *([suspects] if 1 < len(suspects) <= MAX_TOGETHER else [])]:
        if files := declarations.with_pins(case.now, {name: good[name] for name in names}):
            pins = ", ".join(f"{name} at {good[name]} (now {bad[name]})" for name in names)
            yield Remedy(f"Hold {pins}{declarations.lock_advice(case.now)}", files)


def _named_by_the_failure(case: Case) -> set[str]:
    found = _MODULE.findall(f"{case.failure.message}\n{case.failure.traceback}")
    modules = {in_a_path or in_words for in_a_path, in_words in found}
    return {known_packages().get(module) or canonicalize_name(module) for module in modules}
