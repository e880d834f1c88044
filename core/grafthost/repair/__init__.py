"""From a broken commit to a staged patch, and on to its repo."""
