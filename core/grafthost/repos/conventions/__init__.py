"""Recognises repos that were written for another host. None of their code runs here."""

from pathlib import Path

from grafthost.repos.conventions import adk, commandcenter, langgraph
from grafthost.repos.conventions.base import Convention
from grafthost.repos.sources import Source

__all__ = ["Convention", "find"]


def find(root: Path, source: Source) -> Convention | None:
    for read in (commandcenter.read, langgraph.read, adk.read):
        if convention := read(root, source):
            return convention
    return None
