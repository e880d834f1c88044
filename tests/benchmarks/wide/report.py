"""One line for each act, with its figures at each size."""

import itertools

FIGURES = {
    "wall_ms": "Wall, ms",
    "host_cpu_ms": "Host's CPU, ms",
    "command_cpu_ms": "Command's CPU, ms",
    "kept_mb": "Kept, MB",
    "peak_mb": "Peak, MB",
}
EARLIER = {"wall_ms": "Wall before", "host_cpu_ms": "Host's CPU before"}


def head(before):
    titles = ["Scene", "Through", "Act", *FIGURES.values(), *(EARLIER.values() if before else ())]
    return f"{_line(titles)}\n{'|---' * len(titles)}|"


def lines(rows, before):
    """`rows` are of one scene."""
    acts = {}
    for row in rows:
        acts.setdefault(_key(row), []).append(row)
    sizes = " / ".join(dict.fromkeys(f"{row['size']:,}" for row in rows))
    labels = itertools.chain(
        [f"`{row['scene']}`: {sizes} {row['unit']}" for row in rows[:1]], itertools.repeat("")
    )
    for label, (key, own) in zip(labels, acts.items(), strict=False):
        cells = [_cell(own, name) for name in FIGURES]
        if before:
            cells += [_cell([row for row in before if _key(row) == key], name) for name in EARLIER]
        yield _line([label, *key[1:], *cells])


def _key(row):
    return row["scene"], row["interface"], row["act"]


def _cell(rows, name):
    values = [row[name] for row in rows]
    return " / ".join(f"{round(value):,}" for value in values) if any(values) else ""


def _line(cells):
    return f"| {' | '.join(cells)} |"
