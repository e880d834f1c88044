"""Sandboxes, and the warm workers in them."""
