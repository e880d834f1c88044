"""Broken repos, as `cases/` declares them: a file for each kind, and a table for each case."""

import fnmatch
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grafthost.common.formats import Strict, read_toml, suggest, validate
from grafthost.errors import GraftError

FOLDER = Path(__file__).parent
Files = Mapping[str, str]  # those under `skill/` make a second repo
Checks = dict[str, Any]  # the output that each event's text should get


class Change(Strict):
    move: dict[str, str] = {}  # a file or folder
    edit: list[tuple[str, str, str]] = []  # a file, and a text to replace throughout it
    write: dict[str, str] = {}
    delete: list[str] = []

    def apply(self, files: Files) -> Files:
        changed = {self._moved(path): text for path, text in files.items()}
        for path, old, new in self.edit:
            if old not in changed.get(path, ""):
                raise GraftError(f"{path} does not hold {old!r}")
            changed[path] = changed[path].replace(old, new)
        return {
            path: text for path, text in (changed | self.write).items() if path not in self.delete
        }

    def _moved(self, path: str) -> str:
        old = next((old for old in self.move if f"{path}/".startswith(f"{old}/")), None)
        return self.move[old] + path.removeprefix(old) if old else path


class Feature(Change):
    """What the author of a breaking commit meant to do."""

    checks: Checks


class Start(Strict):
    """A repo that works."""

    files: dict[str, str]
    event: str
    checks: Checks
    features: dict[str, Feature] = {}


class Declared(Change):
    start: str
    good: Change = Change()  # from the starting repo to this case's good commit
    feature: str | None = None  # made in the breaking commit, before this table's own change
    later: list[Change] = []  # pushed with the breaking commit
    event: str | None = None  # which meets the failure, if the starting repo's does not
    checks: Checks = {}
    cure: Change  # one repair that passes the checks, which shows that they can be passed
    saved_on_windows: bool = False


class Breakage(Strict):
    name: str
    good: Files
    broken: list[Files]  # commits that are pushed together
    cured: Files
    good_event: str
    event: str
    checks: Checks  # hidden: no repairer sees them, and no verification replays them
    saved_on_windows: bool

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]


def load(pattern: str = "") -> list[Breakage]:
    """Those whose `kind/name` holds the pattern, which may have wildcards."""
    starts = {
        file.stem: validate(Start, read_toml(file), file.name)
        for file in FOLDER.glob("repos/*.toml")
    }
    tables = {
        f"{file.stem}/{name}": table
        for file in sorted(FOLDER.glob("cases/*.toml"))
        for name, table in read_toml(file).items()
    }
    if not (names := fnmatch.filter(tables, f"*{pattern}*")):
        advice = suggest(pattern, {name.partition("/")[0] for name in tables})
        raise GraftError(f"no case matches {pattern!r}; {advice}")
    cases = {name: validate(Declared, tables[name], name) for name in names}
    return [_breakage(name, case, starts[case.start]) for name, case in cases.items()]


def _breakage(name: str, case: Declared, start: Start) -> Breakage:
    feature = start.features[case.feature] if case.feature else Feature(checks={})
    good = case.good.apply(start.files)
    broken = [case.apply(feature.apply(good))]
    for change in case.later:
        broken.append(change.apply(broken[-1]))
    return Breakage(
        name=name,
        good=good,
        broken=broken,
        cured=case.cure.apply(broken[-1]),
        good_event=start.event,
        event=case.event or start.event,
        checks=start.checks | feature.checks | case.checks,
        saved_on_windows=case.saved_on_windows,
    )
