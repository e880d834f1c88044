"""An alert as it is sent. Its message may quote anyone, and so stays text in every form."""

import html
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import format_datetime
from typing import Any

from grafthost.common.text import harmless, one_line, shortened
from grafthost.ledger.tables.signals import Alert
from grafthost.settings.signals import ALERT_KINDS

MAX_CHARACTERS = 2000


@dataclass(frozen=True)
class Notice:
    alert: Alert
    message: str  # without secrets

    @property
    def headline(self) -> str:
        who = self.alert.agent or f"The team {self.alert.team}"
        news = ALERT_KINDS.get(self.alert.kind, f"needs attention ({self.alert.kind})")
        return one_line(f"{who} {news}")

    @property
    def text(self) -> str:
        return harmless(shortened(self.message, MAX_CHARACTERS))

    @property
    def next_step(self) -> str:
        if self.alert.run_id:
            return f"graft inspect {self.alert.run_id}"
        return one_line(f"graft agents {self.alert.agent}") if self.alert.agent else "graft alerts"

    def as_json(self) -> dict[str, Any]:
        """Standard Webhooks' three fields, and the `text` that Slack and its like show."""
        alert = self.alert
        # Nothing mentions or links from inside a code block, so nothing may end the block.
        quoted = self.text.replace("`", "'")
        shown = f"Graft: {self.headline}\n```\n{quoted}\n```\n`{self.next_step}`"
        return {
            "type": f"graft.{alert.kind}",
            "timestamp": alert.created_at.isoformat(),
            "data": {
                "id": alert.id,
                "team": alert.team,
                "agent": alert.agent,
                "run": alert.run_id,
                "message": self.text,
            },
            "text": html.escape(shown, quote=False),
            "unfurl_links": False,
        }

    def as_email(self, sender: str, recipient: str) -> EmailMessage:
        email = EmailMessage()
        email["From"], email["To"] = sender, recipient
        email["Subject"] = f"[Graft] {self.headline}"
        email["Date"] = format_datetime(self.alert.created_at)
        email["Message-ID"] = f"<{self.alert.id}@{sender.partition('@')[2]}>"
        email["Auto-Submitted"] = "auto-generated"
        body = f"{self.text}\n\nTeam: {self.alert.team}\nTo see more: {self.next_step}\n"
        email.set_content(body, cte="quoted-printable")
        return email
