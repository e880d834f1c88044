"""Repairs that need no model. A rule only reads the repo; it never runs any of it."""

from grafthost.repair.rules.case import Case, Remedy, Rule
from grafthost.repair.rules.drift import drifted_dependency
from grafthost.repair.rules.entry_points import renamed_entry_point
from grafthost.repair.rules.hooks import misspelt_hook
from grafthost.repair.rules.library_moves import moved_in_a_library
from grafthost.repair.rules.missing_imports import missing_import
from grafthost.repair.rules.moved_modules import moved_module
from grafthost.repair.rules.renamed_names import renamed_name
from grafthost.repair.rules.reverts import smallest_revert
from grafthost.repair.rules.undeclared import undeclared_dependency

__all__ = ["BUILT_IN", "Case", "Remedy", "Rule"]

# Following a library's move comes before drift, whose pin only puts the move off.
BUILT_IN: list[Rule] = [
    renamed_entry_point,
    misspelt_hook,
    moved_module,
    renamed_name,
    missing_import,
    moved_in_a_library,
    undeclared_dependency,
    drifted_dependency,
    smallest_revert,
]
