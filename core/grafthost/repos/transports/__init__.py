"""The ways to reach a git remote."""
