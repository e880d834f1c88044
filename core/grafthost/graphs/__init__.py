"""Task graphs as data: their steps, and what is wrong with one. Nothing here runs anything."""
