import random

import pytest

from grafthost.web.pages.graphs import rows


def nodes(**needs):
    return [{"name": name, "needs": list(each)} for name, each in needs.items()]


def as_drawn(laid):
    """What each step needs, to someone who follows the lines."""
    carried, needs = {}, {}
    for row in laid:
        assert row.lane not in row.passing
        needs[row.node["name"]] = {name for lane in row.arriving for name in carried[lane]}
        carried = {lane: carried[lane] for lane in row.passing}
        if row.leaving is not None:
            carried.setdefault(row.leaving, set()).add(row.node["name"])
    assert not carried
    return needs


@pytest.mark.parametrize("seed", range(3))
def test_the_lines_say_exactly_what_each_step_needs(seed):
    chance = random.Random(seed)
    for size in [*range(12)] * 10:
        needs = {f"s{n}": {f"s{m}" for m in range(n) if chance.random() < 0.3} for n in range(size)}
        assert as_drawn(rows(chance.sample(nodes(**needs), size))) == needs


def test_a_wide_fan_takes_three_lanes():
    fan = {f"task{n}": ["plan"] for n in range(50)}
    assert {row.lane for row in rows(nodes(plan=[], **fan, merge=fan))} == {0, 1, 2}


def test_a_plan_with_a_cycle_a_twin_and_an_unknown_name_is_shown_whole():
    tangled = [*nodes(a="b", b="a", c="cz"), *nodes(a="")]
    assert sorted(row.node["name"] for row in rows(tangled)) == ["a", "a", "b", "c"]
