"""Compares invoices with payments, and reports each difference once."""

from __future__ import annotations

import csv
import json
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from grafthost.authoring import Event, Host

hookimpl = pluggy.HookimplMarker("grafthost")

BOOKS = Path(__file__).with_name("books")
PROMPT = (
    "Each invoice below is mapped to what is still owed on it; less than zero means overpaid. "
    "Sum this up for the finance team in two sentences.\n\n{differences}"
)


def totals(book: str, event: Event) -> dict[str, Decimal]:
    """A book's sums by invoice. An event's payload may bring the rows; a schedule's does not."""
    rows = event.payload.get(book) if isinstance(event.payload, dict) else None
    if rows is None:
        rows = csv.DictReader((BOOKS / f"{book}.csv").read_text("utf-8-sig").splitlines())
    sums = defaultdict(Decimal)
    for row in rows:
        sums[row["invoice"]] += Decimal(str(row["amount"]))
    return sums


@hookimpl
def graft_run(event: Event, host: Host):
    # Code does the arithmetic, and the model only the words.
    billed, paid = totals("invoices", event), totals("payments", event)
    owed = {
        invoice: f"{billed[invoice] - paid[invoice]:.2f}"
        for invoice in sorted({*billed, *paid})
        if billed[invoice] != paid[invoice]
    }
    record = host.data_dir / "reported.json"
    reported = json.loads(record.read_text()) if record.exists() else {}
    new = {invoice: amount for invoice, amount in owed.items() if reported.get(invoice) != amount}
    summary = host.ask(PROMPT.format(differences=json.dumps(new))) if new else "Nothing is new."
    record.write_text(json.dumps(owed))  # last, so that a failed run's findings come up again
    return {"new": new, "settled": sorted(reported.keys() - owed.keys()), "summary": summary}
