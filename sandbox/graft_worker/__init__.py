"""All that runs inside a sandbox. It imports nothing from the host."""
