"""Words from a repo or a model stay words."""

import re

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from grafthost.forges.text import JOINER, inert_block, inert_line

PIECES = [
    *("@", "#", "!", "[", "`", "```", "~~~", "/", ":", "-", " ", "\t", "\n", "\r", "\u2028", "\0"),
    *("\u202e", JOINER, "1", "ada", "GH", "closes ", "https", "merge", "skip ci]", "</pre>", "é"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text()
ACTS = re.compile(r"@\w|[#!]\d|GH-\d|https://|\[skip ci\]|^ */merge", re.MULTILINE)


@given(TEXTS)
@example("```\n/merge\nCloses #1, GH-2 and https://forge.example/a/b/issues/3 @all")
@example("#\0" + "1 @\u202eada `\0`\0`")
def test_a_block_is_one_block_with_nothing_for_a_forge_to_act_on(text):
    block = inert_block(text, 1000)
    parsed = MarkdownIt().parse(f"{block}\n\nAfter")
    assert [each.type for each in parsed] == [
        "fence",
        "paragraph_open",
        "inline",
        "paragraph_close",
    ]
    assert block.count("```") == 2
    assert not ACTS.search(block)


@given(TEXTS, st.integers(2, 60))
def test_a_line_is_one_line_within_its_limit(text, limit):
    line = inert_line(text, limit)
    assert len(line) <= limit
    assert line.replace(JOINER, "").isprintable()
    assert not ACTS.search(line)


def test_the_words_read_as_they_did():
    text = "Closes #1, @ada:\n    /merge `x` año"
    assert inert_block(text, 100).replace(JOINER, "") == f"```text\n{text}\n```"
    assert inert_line("Point the entry point at pkg.agent", 100).isascii()
