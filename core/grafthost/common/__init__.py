"""Small things that many parts use. Nothing here knows of agents or runs."""
