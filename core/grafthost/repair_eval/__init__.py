"""`graft eval repair`: measures repairs on repos that were broken on purpose."""
