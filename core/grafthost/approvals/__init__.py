"""Requests for a person's decision."""
