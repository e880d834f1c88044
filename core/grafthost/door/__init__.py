"""What repo code may ask for, and the journal of it."""
