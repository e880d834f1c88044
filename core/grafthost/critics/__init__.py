"""Deterministic readers of a patch. None of them runs any of its code."""

from grafthost.critics import code, contents, supply
from grafthost.critics.change import Change, Critic, Finding, block, flag, read

__all__ = ["BUILT_IN", "Change", "Critic", "Finding", "block", "flag", "read"]

BUILT_IN: list[Critic] = [
    contents.secrets,
    contents.placeholders,
    contents.escapes,
    contents.litter,
    supply.unprovided_imports,
    supply.new_packages,
    supply.wider_requests,
    contents.tests_and_ci,
    contents.addresses,
    contents.size,
    code.lint,
    code.endless_loops,
]
