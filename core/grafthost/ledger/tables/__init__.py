"""What Graft stores. A change here needs a migration beside it."""

from grafthost.ledger.tables.access import BrowserKey, Role, Token
from grafthost.ledger.tables.agents import Agent, Snapshot
from grafthost.ledger.tables.budgets import Account, Pause, Reservation
from grafthost.ledger.tables.chat import Announcement, Exchange
from grafthost.ledger.tables.cluster import DataFile, Lease, Member
from grafthost.ledger.tables.columns import DEFAULT_TEAM, now
from grafthost.ledger.tables.evals import Verdict
from grafthost.ledger.tables.heartbeat import Pulse
from grafthost.ledger.tables.hooks import Hook
from grafthost.ledger.tables.inbox import Approval, ApprovalStatus, Delivery, Repair, RepairStatus
from grafthost.ledger.tables.issues import TrackedIssue
from grafthost.ledger.tables.memory import Experience, Memory, MemoryKind, Thread
from grafthost.ledger.tables.runs import Call, Effect, Run, RunStatus
from grafthost.ledger.tables.secrets import Key, OAuthTokens, Secret
from grafthost.ledger.tables.settings import AppliedSetting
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
