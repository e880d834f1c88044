"""Checks on what passes the door."""
