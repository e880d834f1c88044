"""What Graft stores. A change here needs a migration beside it."""

from grafthost.ledger.tables.access import Role, Token
from grafthost.ledger.tables.backlog import Pulse, TrackedIssue
from grafthost.ledger.tables.budgets import Account, Pause, Reservation
from grafthost.ledger.tables.chat import Announcement
from grafthost.ledger.tables.cluster import DataFile, Member
from grafthost.ledger.tables.columns import DEFAULT_TEAM, now
from grafthost.ledger.tables.evals import Verdict
from grafthost.ledger.tables.fleet import Agent, Snapshot
from grafthost.ledger.tables.hooks import Hook
from grafthost.ledger.tables.inbox import Approval, ApprovalStatus, Delivery, Repair, RepairStatus
from grafthost.ledger.tables.memory import Experience, Memory, MemoryKind, Thread
from grafthost.ledger.tables.operate import AppliedSetting
from grafthost.ledger.tables.outward import Lease, OAuthTokens
from grafthost.ledger.tables.pages import BrowserKey
from grafthost.ledger.tables.protocols import Exchange
from grafthost.ledger.tables.runs import Call, Effect, Run, RunStatus
from grafthost.ledger.tables.secrets import Key, Secret
from grafthost.ledger.tables.signals import Alert, AlertStatus

__all__ = [
    "DEFAULT_TEAM",
    "Account",
    "Agent",
    "Alert",
    "AlertStatus",
    "Announcement",
    "AppliedSetting",
    "Approval",
    "ApprovalStatus",
    "BrowserKey",
    "Call",
    "DataFile",
    "Delivery",
    "Effect",
    "Exchange",
    "Experience",
    "Hook",
    "Key",
    "Lease",
    "Member",
    "Memory",
    "MemoryKind",
    "OAuthTokens",
    "Pause",
    "Pulse",
    "Repair",
    "RepairStatus",
    "Reservation",
    "Role",
    "Run",
    "RunStatus",
    "Secret",
    "Snapshot",
    "Thread",
    "Token",
    "TrackedIssue",
    "Verdict",
    "now",
]
