"""Figures as ratios. Each says how many times better Graft is, so one under 1 is a loss."""

import math
from dataclasses import asdict

COLUMNS = {
    "median_ms": "Median, ms",
    "p95_ms": "95th percentile, ms",
    "per_second": "Per second",
    "megabytes": "Memory, MB",
}
TIMES = "\N{MULTIPLICATION SIGN}"
HEADINGS = ["Work", "Beside", *COLUMNS.values(), "Must", "Aim", "Must met?"]
HEAD = f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|"


def compared(work, beside, ours, theirs):
    ours, theirs = asdict(ours), asdict(theirs)
    ratios = {
        name: ours[name] / theirs[name] if name == "per_second" else theirs[name] / ours[name]
        for name in COLUMNS
        if ours[name]
    }
    judged = {"median_ms": "latency"} | ({"per_second": "throughput"} if work.judges_rate else {})
    return {
        "work": work.title + beside.note,
        "beside": beside.peer,
        "graft": ours,
        "peer": theirs,
        "ratios": ratios,
        "must": beside.must,
        "aim": beside.aim,
        "short_in": [word for name, word in judged.items() if ratios[name] < (beside.must or 0)],
    }


def line(row):
    def cell(name):
        if name not in row["ratios"]:
            return ""
        pair = " / ".join(_number(row[side][name]) for side in ("graft", "peer"))
        ratio = math.floor(100 * row["ratios"][name]) / 100  # a near miss must not look like a hit
        return f"**{ratio:.2f}{TIMES}** ({pair})"

    goals = [f"{row[goal]}{TIMES}" if row[goal] else "" for goal in ("must", "aim")]
    verdict = f"No: {' and '.join(row['short_in'])}" if row["short_in"] else "Yes"
    cells = [
        row["work"],
        row["beside"],
        *map(cell, COLUMNS),
        *goals,
        verdict if row["must"] else "",
    ]
    return f"| {' | '.join(cells)} |"


def footing(setting):
    return (
        "Each cell says how many times better Graft is, and then gives Graft's figure and the "
        "peer's. Measured on {hardware}, in {rounds} rounds, with {clients} clients for throughput "
        "and texts of {characters} characters. The load average was {load:.1f} at the start."
    ).format_map(setting) + f" The peers were {', '.join(f'`{x}`' for x in setting['peers'])}."


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
