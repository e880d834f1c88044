import json

from hypothesis import given, settings
from hypothesis import strategies as st

from graft_worker.memory import Memory
from grafthost.common.text import start_of
from grafthost.ledger.threads import Change, merge
from grafthost.memory.compaction import compact, tokens_in

RULES = {"role": "system", "content": "Never refund."}
ROOM = 4_000


def turn(number, size, steps=1):
    messages = [{"role": "user", "content": f"question {number}"}]
    for step in range(steps):
        ids = [f"call_{number}_{step}_{each}" for each in "ab"]
        messages.append({"role": "assistant", "tool_calls": [{"id": id} for id in ids]})
        messages += [{"role": "tool", "tool_call_id": id, "content": "TOOL " * size} for id in ids]
    return [*messages, {"role": "assistant", "content": f"answer {number}"}]


def conversation(shapes):
    return [message for number, shape in enumerate(shapes) for message in turn(number, *shape)]


def assert_calls_have_their_results(messages):
    awaited = []
    for message in messages:
        if message["role"] == "tool":
            awaited.remove(message["tool_call_id"])
        else:
            assert not awaited
            awaited = [call["id"] for call in message.get("tool_calls", ())]


SHAPES = st.lists(
    st.tuples(st.sampled_from([0, 10, 300, 5_000]), st.integers(0, 3)), min_size=1, max_size=30
)


@settings(max_examples=60)
@given(SHAPES)
def test_it_fits_and_keeps_instructions_calls_and_roles(shapes):
    messages = [RULES, *conversation(shapes)][:-1]
    untouched = json.dumps(messages)
    fitted = compact(messages, ROOM)
    assert json.dumps(messages) == untouched
    assert tokens_in(fitted) <= ROOM
    assert fitted == messages or tokens_in(messages) > ROOM
    assert_calls_have_their_results(fitted)
    assert [each for each in fitted if each["role"] == "system"] == [RULES] == fitted[:1]
    asked = [each["content"] for each in fitted if each["role"] == "user"]
    assert (asked[0], asked[-1]) == ("question 0", f"question {len(shapes) - 1}")
    for message in fitted:
        text = message.get("content") or ""
        assert "TOOL" not in text or message["role"] == "tool"
        assert "question" not in text or message["role"] == "user"


def test_decisions_and_later_instructions_outlast_their_turns():
    later = {"role": "developer", "content": "Answer in French."}
    messages = conversation([(300,)] * 40)
    messages.insert(10, later)
    decisions = ["rejected: Refund order 7"]
    fitted = compact(messages, ROOM, decisions)
    assert later in fitted
    assert [each["role"] for each in fitted if "Refund order 7" in str(each)] == ["assistant"]
    short = conversation([(1,)] * 2)
    assert "Refund order 7" in compact(short, ROOM, decisions)[4]["content"]


def writing(number, size, result="Written."):
    function = {"name": "write_file", "arguments": json.dumps({"n": number, "text": "ab " * size})}
    return [
        {"role": "assistant", "tool_calls": [{"id": str(number), "function": function}]},
        {"role": "tool", "tool_call_id": str(number), "content": result},
    ]


def test_a_long_turn_loses_its_oldest_calls_whole_and_its_newest_result_last():
    task, newest = [RULES, {"role": "user", "content": "Write"}], writing(60, 9, "read " * 900)
    older = [message for number in range(60) for message in writing(number, 3_400)]
    fitted = compact([*task, *older, *newest], 102_000)
    assert 70_000 < tokens_in(fitted) <= 102_000
    assert_calls_have_their_results(fitted)
    assert (fitted[:2], fitted[-20:]) == (task, [*older, *newest][-20:])
    assert "left out" in fitted[2]["content"]

    *_, call, result = fitted = compact([*task, *writing(0, 9_000, "read " * 900)], ROOM)
    assert (tokens_in(fitted) <= ROOM, result["content"]) == (True, "read " * 900)
    assert json.loads(call["tool_calls"][0]["function"]["arguments"])["n"] == 0

    fitted = compact([*task, *writing(0, 9), *writing(1, 9, "read " * 9_000)], ROOM)
    assert (fitted[2:4], ROOM * 0.9 < tokens_in(fitted) <= ROOM) == (writing(0, 9), True)


def test_the_start_of_the_prompt_seldom_moves():
    starts = {
        json.dumps(compact(conversation([(10,)] * turns), ROOM)[:20]) for turns in range(100, 140)
    }
    assert len(starts) <= 5


def test_a_cut_never_leaves_half_of_what_guards_would_mask():
    for padding in range(370, 400):
        for private in ("zoe.martin@example.org", "4111 1111 1111 1111"):
            said = {"role": "user", "content": f"{'.' * padding} x {private} {'y ' * 9_000}"}
            kept = str(compact([*turn(0, 0), said, *turn(1, 0)[1:], *turn(2, 0)], ROOM))
            assert private in kept or private[:3] not in kept
            kept = start_of(json.dumps([private] * 40, separators=",:"), padding)
            assert kept.count(private) == kept.count(private[:3]) // private.count(private[:3]) > 9
            assert kept.endswith(('"', ","))


@settings(max_examples=40)
@given(SHAPES)
def test_a_saved_history_is_bounded_and_still_merges(shapes):
    memory = Memory(lambda *_: {"state": None, "room": 20_000}, "t")
    memory.load_thread()
    before = conversation(shapes)
    before.insert(len(before) // 2 * bool(len(shapes) > 1), RULES)
    first, newest, others = turn(0, *shapes[0]), turn("new", 1), turn("other", 1)
    kept = memory.trim(before + newest)
    spoken = [each for each in kept if each != RULES]
    assert RULES in kept
    assert spoken[: len(first)] + spoken[-len(newest) :] == first + newest
    assert len(json.dumps(spoken[len(first) :])) <= 20_000
    assert_calls_have_their_results(spoken)
    assert merge(Change(before, kept), before + others) == before + others + newest
