"""Reads what a project needs, in each way that projects say it. None of its code is run."""
