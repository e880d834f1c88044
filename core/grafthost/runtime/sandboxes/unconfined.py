"""No confinement at all. Only an operator can choose it."""

from grafthost.runtime.sandboxes.base import Child, OnTheHost, Spec


class Unconfined(OnTheHost):
    name = "none"
    advice = "check that the host's Python starts"
    has_own_network = False

    async def launch(self, spec: Spec) -> Child:
        return Child(spec.command, spec.environment)
