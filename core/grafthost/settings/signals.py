"""Where traces, logs and alerts go."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr, model_validator

from grafthost.common.formats import Strict, suggest

SECRET_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
ALERT_KINDS = {  # each with its headline, which follows the agent's name
    "approval": "waits for a person",
    "approval_expired": "had a request expire",
    "approval_reminder": "still waits for a person",
    "broken": "does not load",
    "budget": "has used most of a budget",
    "credential": "had a credential rejected",
    "evals": "dropped some of its evals",
    "fallback": "is served by an earlier commit",
    "heartbeat": "has a brief from its heartbeat",
    "model_fallback": "was served by another model",
    "parked": "has a parked event",
    "schedule": "failed on its schedule",
    "test": "has a test alert",
}


def is_web_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_whole = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return is_whole and text.isprintable() and " " not in text


def _url(text: str) -> str:
    if text and not is_web_url(text):
        raise ValueError("it must be an http or https URL")
    return text


def _secret_name(text: str) -> str:
    if text.startswith("whsec_") or not re.fullmatch(f"({SECRET_NAME})?", text):
        raise ValueError("it must be the name of a secret, which `graft secret set` stores")
    return text


def _webhook(text: str) -> str:
    if not (is_web_url(text) or re.fullmatch(f"({SECRET_NAME})?", text)):
        raise ValueError("it must be an http or https URL, or the name of a secret that holds one")
    return text


def _mailbox(text: str) -> str:
    if not re.fullmatch(r"[\w+'=-]+(\.[\w+'=-]+)*@[\w-]+(\.[\w-]+)*", text, re.ASCII):
        raise ValueError("it must be one plain address, such as ops@example.org")
    return text


def _kind(text: str) -> str:
    if text not in ALERT_KINDS:
        raise ValueError(f"there is no alert {text!r}; {suggest(text, ALERT_KINDS)}")
    return text


Mailbox = Annotated[str, Field(max_length=254), AfterValidator(_mailbox)]


class AlertPolicy(Strict):
    # Empty is none, so that a team or an agent can switch off what it would inherit.
    webhook: Annotated[str, Field(max_length=2000), AfterValidator(_webhook)] = ""
    signing_secret: Annotated[str, AfterValidator(_secret_name)] = ""
    email: list[Mailbox] = Field([], max_length=10)
    mute: list[Annotated[str, AfterValidator(_kind)]] = []


class AlertSettings(Strict):
    private_hosts: list[str] = []


class SmtpSettings(Strict):
    host: str | None = None
    port: int | None = Field(None, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    user: str | None = None
    password: SecretStr = SecretStr("")
    sender: Mailbox | None = None

    @model_validator(mode="after")
    def _has_sender(self) -> Self:
        if self.host and not self.sender:
            raise ValueError("set `sender` too, to the address that alerts come from")
        return self


class LogSettings(Strict):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"
    keep_days: PositiveFloat = 7
    keep_lines: PositiveInt = 100_000


class TraceSettings(Strict):
    endpoint: Annotated[str, AfterValidator(_url)] = ""
    headers: dict[str, SecretStr] = {}
    content: bool = False


class SignalSettings(Strict):
    alerts: AlertSettings = AlertSettings()
    logs: LogSettings = LogSettings()
    smtp: SmtpSettings = SmtpSettings()
    traces: TraceSettings = TraceSettings()
