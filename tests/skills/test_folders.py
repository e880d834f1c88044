"""Agent Skills: read leniently, and disclosed step by step."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from graft_worker.skills import documents
from tests.skills.conftest import results
from tests.support import repos
from tests.support.models import call

CLEAN = (
    "---\nname: menu\ndescription: Plans a café's menu: starters first.\n---\n\nUse the rates.\n"
)
SAVED = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank lines first": "\n\n" + CLEAN.replace("---\n", "--- \n"),
    "a licence first": "<!-- Copyright\n  the café -->\n" + CLEAN,
    "never closed": CLEAN.replace("first.\n---", "first."),
    "indented": CLEAN.replace("\nname", "\n  name").replace("\ndesc", "\n  desc"),
    "capitals": CLEAN.replace("name:", "Name:").replace("description:", "Description:"),
    "folded": CLEAN.replace("description:", "description: >-\n ").replace("menu: ", "menu:\n  "),
    "quoted": CLEAN.replace(": Plans", ': "Plans').replace("first.", 'first."'),
    "quoted badly": CLEAN.replace(": Plans", ": 'Plans").replace("first.", "first.'"),
    "wrapped with a tab": CLEAN.replace(" starters", "\n\tstarters"),
    "bad YAML elsewhere": CLEAN.replace("name:", "hint: [a] [b]\nallowed-tools:\n- Read\nname:"),
    "no name": CLEAN.replace("name: menu\n", ""),
}


def tools_offered(request):
    return {each["function"]["name"]: each["function"] for each in request["tools"]}


def test_a_file_as_people_save_it_gives_what_a_clean_one_does(graft, provider):
    # Skills that are alike count as one, so any difference would be listed as another.
    files = {f"skills/{how}/menu/SKILL.md": text for how, text in {"": CLEAN, **SAVED}.items()}
    provider.play(call("load_skill", name="menu"), "Done.")
    graft.add(files | {"instructions.md": "Help."}).output("Lunch?")
    catalogue = tools_offered(provider.requests[0])["load_skill"]["description"]
    assert catalogue.endswith("The skills:\n- menu: Plans a café's menu: starters first.")
    assert results(provider) == ["Use the rates."]


def test_a_skill_repo_is_disclosed_step_by_step_to_a_coded_agent(graft, provider):
    skill = graft.remote(
        {
            "my skills/menu/SKILL.md": CLEAN,
            "my skills/menu/tarifs été.md": "\ufeffSoup: 4\r\n",
            "my skills/menu/scripts/total.py": "import sys\nprint(sum(map(int, sys.argv[1:])))",
            "my skills/menu/scripts/shout.sh": "#!/bin/sh\ntr a-z A-Z | tee out.txt; exit 3",
            "my skills/shared.md": "Be polite.",
        }
    )
    body = "return host.ask(event.text, tools=host.tools)"
    provider.play(
        call("load_skill", name="menus"),
        call("load_skill", name="menu"),
        call("read_skill_file", name="menu", path="tarifs été.md"),
        call("read_skill_file", name="menu", path="../shared.md"),
        call(
            "run_skill_script", name="menu", path="{baseDir}/scripts/total.py", arguments=[4, "5"]
        ),
        call("run_skill_script", name="menu", path="scripts/shout.sh", stdin="soup"),
        call("read_skill_file", name="menu", path="../../../agent/agent.py"),
        "Nine.",
    )
    assert graft.add(repos.agent(body, skills=[f"git+file://{skill.url}"])).output("?") == "Nine."
    first = json.dumps(provider.requests[0])
    assert ("starters first" in first, "Use the rates" in first, "total.py" in first) == (
        True,
        False,
        False,
    )
    misspelt, loaded, *read, outside = results(provider)
    assert misspelt.endswith("the nearest are: menu")
    assert loaded.startswith("Use the rates.")
    assert loaded.splitlines()[-3:] == ["tarifs été.md", "scripts/shout.sh", "scripts/total.py"]
    assert read == ["Soup: 4\n", "Be polite.", "9\n", "SOUP\n[exit code 3]"]
    assert "outside the skills' folders" in outside


def test_two_skill_repos_may_share_a_name_and_each_can_be_checked(graft, provider):
    remote = graft.remote(
        {f"{who}/skills/SKILL.md": CLEAN.replace("menu\n", f"{who}\n") for who in "ab"}
    )
    skills = [f"git+file://{remote.url}#subdirectory={who}/skills" for who in "ab"]
    graft.add(repos.agent("return host.ask('?', tools=host.tools)", skills=skills)).output()
    catalogue = tools_offered(provider.requests[0])["load_skill"]["description"]
    assert [line[:4] for line in catalogue.splitlines()[-2:]] == ["- a:", "- b:"]
    assert "It loads" in graft.cli("check", remote.folder).stdout


def test_a_long_catalogue_is_cut_and_can_be_searched(graft, provider):
    text = "---\ndescription: {} {}\n---\nBody."
    files = {f"skills/s{n}/SKILL.md": text.format("word " * 100, f"topic{n}x") for n in range(100)}
    provider.play(call("find_skills", query="Topic77x"), "Done.")
    graft.add(files | {"instructions.md": "Help."}).output("?")
    catalogue = tools_offered(provider.requests[0])["load_skill"]["description"]
    assert (len(catalogue) < 41_000, catalogue.count("\n- s")) == (True, 100)
    assert results(provider)[0].startswith("- s77: word")
    assert results(provider)[0].endswith("topic77x")


def test_broken_skills_are_named_and_hide_no_other(author):
    files = {
        "good/SKILL.md": CLEAN,
        "rival/SKILL.md": CLEAN.replace("rates", "prices"),
        "empty/SKILL.md": "---\nname: empty\n---\n",
        "latin/SKILL.md": CLEAN.encode("latin-1"),
        "huge/SKILL.md": CLEAN + "x" * (1 << 20),
        "typo/skill.md": "---\ndescripton: Sorts.\n---\n# Sort things\n",
        "gone/keep": "",
    }
    repos.write(author.folder, files)
    (author.folder / "gone/SKILL.md").symlink_to("nowhere")
    (author.folder / "good/loop").symlink_to("..")
    found = author.probe("[graft_agent.notes, graft_agent.call_tool('load_skill', name='typo')]")
    assert [note.partition(": '")[0] for note in found[0]] == [
        "empty/SKILL.md is left out: it has neither a description nor instructions",
        "gone/SKILL.md is left out: it is a link to a file that is not there",
        "huge/SKILL.md is left out: it is larger than the limit of 1 MB",
        "latin/SKILL.md is left out: it must be saved as UTF-8",
        "rival/SKILL.md shares the name menu with another skill, so it is called my-r-po/rival",
        "typo/skill.md has no description, so its first line stands in; did you mean 'description' by 'descripton'?",
    ]
    assert found[1] == "# Sort things"


@given(
    st.text(st.characters(exclude_categories=["Cs"])), st.sampled_from([None, '"', "'", "|", ">"])
)
def test_valid_yaml_is_read_as_yaml(description, style):
    fields = {"name": "no", "description": description, "metadata": {"name": "other"}}
    front = yaml.safe_dump(fields, default_style=style, width=30)
    document = documents.parse(f"---\n{front}---\nBody")
    assert (document.name, document.body) == ("no", "Body")
    assert document.description == " ".join(description.split())


@pytest.mark.parametrize(
    ("written", "read"), [("Fixes #12 too", "Fixes #12 too"), ("Sorts # old", "Sorts")]
)
def test_a_hash_starts_a_comment_only_before_a_space(written, read):
    assert documents.parse(f"---\ndescription: {written}\n---\n").description == read


@given(st.lists(st.sampled_from(["---\n", "name:", "description: ", *"\n\t \"'[]{}&*!|>#:-a\0"])))
def test_no_text_makes_the_parser_fail(pieces):
    assert "\n" not in documents.parse("---\n" + "".join(pieces)).description


@pytest.mark.timeout(10)
def test_hostile_front_matter_is_quick():
    assert documents.parse("---\ndescription: " + "[" * 5000 + "\n---\n").description
    assert documents.parse("<!-- -->" * 100_000).name == ""
    with pytest.raises(ValueError, match="longer than 64,000"):
        documents.parse("---\n" + "a: b\n" * 100_000 + "---\n")
