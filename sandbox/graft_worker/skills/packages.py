"""Skills that are Python packages."""

from typing import Any

from graft_worker.plan import Plan
from graft_worker.plugins import SKILLS, LoadError, Plugins, entry_points, import_entry_point


class BrokenSkills(LoadError):
    """Blames the first, which is the one to be repaired, and names them all."""

    def __init__(self, plan: Plan, errors: list[LoadError]) -> None:
        self._first = errors[0]
        told = (
            f"the skill {plan.packages[each.package].name}: {each.report(plan)['message']}"
            for each in errors
        )
        super().__init__(self._first.kind, "\n".join(told), self._first.package)

    def report(self, plan: Plan) -> dict[str, Any]:
        return self._first.report(plan) | {"message": super().report(plan)["message"]}


def load(plugins: Plugins, optional: set[int]) -> None:
    """Register every skill's entry points. The `optional` repos need not have any."""
    plan, errors = plugins.plan, []
    for index, package in enumerate(plan.packages):
        declared = package.manifest["project"]["entry_points"].get(SKILLS)
        if not package.is_skill or (index in optional and not declared):
            continue
        sound = plugins.manager.get_plugins()
        try:
            for entry_point in entry_points(plan, index):
                plugins.add(import_entry_point(entry_point, index), entry_point, index)
        except LoadError as error:
            errors.append(error)
            for plugin in plugins.manager.get_plugins() - sound:
                plugins.manager.unregister(plugin)  # or pluggy would blame the next skill for it
    if errors:
        raise BrokenSkills(plan, errors)
