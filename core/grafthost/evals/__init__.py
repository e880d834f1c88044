"""Measures repairs on repos that were broken on purpose."""
