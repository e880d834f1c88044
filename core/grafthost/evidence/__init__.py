"""What the host observes of a commit in a fresh sandbox."""
