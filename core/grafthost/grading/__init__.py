"""`graft eval`: runs a repo's own evals, and keeps a commit that fails them from serving."""
