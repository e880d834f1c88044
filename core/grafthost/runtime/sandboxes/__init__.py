"""The ways of confining a worker."""
