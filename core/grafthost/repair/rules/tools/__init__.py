"""What the rules read and edit with."""
