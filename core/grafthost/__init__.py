"""Graft: a host for agents that live in git repos."""
