"""Goals and workflows.

Each is a run that the host itself conducts, and each of its steps is a run of its own. So they are
journalled, budgeted, held for a person and taken up after a crash as any run is.
"""
