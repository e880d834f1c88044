"""Types for the authors of agents. In a sandbox, the worker answers to this name."""

from graft_worker.authoring import DoorError, Event, Host

__all__ = ["DoorError", "Event", "Host"]
