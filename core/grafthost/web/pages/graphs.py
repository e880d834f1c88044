"""Lays out a graph as `git log --graph` does: a row for each step, and lanes at its side.

Rows suit any width and any length of text, and are a plain list to a screen reader.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

Node = Mapping[str, Any]  # with a `name`, and the names that it `needs`


class Row(NamedTuple):
    node: Node
    lane: int
    arriving: list[int]  # the lanes that lead into it
    passing: list[int]  # those that go on to later rows
    leaving: int | None  # the lane that takes it to those that need it


def rows(nodes: Iterable[Node]) -> list[Row]:
    ordered = list(_in_order(nodes))
    lanes: dict[int, set[int]] = {}  # the rows that each has yet to reach
    laid = []
    for number, node in enumerate(ordered):
        arriving = [lane for lane, ahead in lanes.items() if number in ahead]
        lanes = {lane: rest for lane, ahead in lanes.items() if (rest := ahead - {number})}
        passing = list(lanes)
        own = min(set(arriving) - set(lanes) or [next(n for n in count() if n not in lanes)])
        later = enumerate(ordered[number + 1 :], number + 1)
        leaving = None
        if ahead := {row for row, other in later if node["name"] in other["needs"]}:
            # Steps that the same rows wait for share a lane, so a wide fan stays narrow.
            leaving = min([own, *(lane for lane in lanes if lanes[lane] == ahead)])
            lanes[leaving] = ahead
        laid.append(Row(node, own, arriving, passing, leaving))
    return laid


def _in_order(nodes: Iterable[Node]) -> Iterator[Node]:
    """Each after those that it needs. A disputed plan may have a cycle, and is shown whole too."""
    left = list(nodes)
    while left:
        names = {node["name"] for node in left}
        ready = (number for number, node in enumerate(left) if names.isdisjoint(node["needs"]))
        yield left.pop(next(ready, 0))
