"""Prints the parts that the bug report on standard input lacks."""

import re
import sys

PARTS = {
    "the version": r"\d+\.\d+",
    "steps to reproduce it": r"steps|reproduce",
    "what was expected": r"expect|should",
}

report = sys.stdin.read().lower()
missing = [part for part, sign in PARTS.items() if not re.search(sign, report)]
print("\n".join(missing) or "nothing")
