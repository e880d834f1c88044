"""A goal as files: a design document, or a folder of Markdown files with a task in each."""

import os
import re
import unicodedata
from collections import Counter
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from grafthost.cli import views
from grafthost.common.formats import read_text, validate
from grafthost.errors import GraftError, NotFound
from grafthost.goals.shapes import MAX_TASKS, Task

DESIGN = "design.md"
NEVER_TASKS = (DESIGN, "README.md")
SUFFIXES = (".md", ".markdown")
MAX_FRONT_MATTER = 64_000
_OPENING = re.compile(r"\s*---+[ \t]*\n")
_CLOSING = re.compile(r"^---+[ \t]*$", re.MULTILINE)
# YAML would drop the `!` of `! grep x`, stop at a ` #`, and refuse a `: `.
_UNQUOTED = re.compile(r"^(check|reason|goal)[ \t]*:[ \t]+(?=[^\s\"'|>])", re.MULTILINE | re.I)


class Page(NamedTuple):
    file: Path
    front: dict[str, Any]
    body: str
    text: str  # the whole of it


def read(goal: str) -> views.Json:
    """The fields of a goal that a person gave as a sentence or as a path."""
    if not goal.strip():
        raise GraftError("give a goal: a sentence, a design document, or a folder of task files")
    path = Path(os.path.expanduser(goal))  # noqa: PTH111 - pathlib's fails on "~5% faster"
    if os.path.isdir(path):  # noqa: PTH112 - and here on a sentence too long for a file's name
        return _of_folder(path)
    if os.path.exists(path):  # noqa: PTH110
        return _of_design(_page(path))
    _refuse_if_a_path(goal, path)
    return {"text": goal}


def write(folder: Path, goal: str, design: str, check: str | None, tasks: list[views.Json]) -> None:
    """In the form that `read` takes."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_page(folder / DESIGN, {"goal": goal, "check": check}, design)
    for task in tasks:
        front = dict(task)
        name, text = _name(front.pop("name")), front.pop("text")
        if f"{name}.md" in map(str.lower, NEVER_TASKS):
            front, name = {"name": name, **front}, f"{name}.task"
        _write_page(folder / f"{name}.md", front, text)


def _of_design(page: Page) -> views.Json:
    heading = re.search(r"^#+[ \t]+(\S.*)", page.body, re.MULTILINE)
    goal, check = page.front.get("goal"), page.front.get("check") or None
    if not (goal or page.body):
        raise GraftError(f"{page.file} has nothing below its front matter")
    if not all(isinstance(each, str | None) for each in (goal, check)):
        raise GraftError(f"{page.file}: `goal` and `check` must each be one text")
    return {
        "text": goal or (heading[1].strip() if heading else f"Carry out {page.file.name}"),
        "documents": [_document(page)] if page.body else [],
        "check": check,
    }


def _of_folder(folder: Path) -> views.Json:
    files = sorted(
        each
        for each in folder.iterdir()
        if each.suffix.lower() in SUFFIXES and not each.name.startswith(".") and not each.is_dir()
    )
    if not files:
        raise GraftError(f"{folder} holds no Markdown file; to name the repo, use --repo")
    if sum(each.name not in NEVER_TASKS for each in files) > MAX_TASKS:
        raise GraftError(f"{folder} holds more than the limit of {MAX_TASKS} task files")
    pages = {file.name: _page(file) for file in files}
    about = [_of_design(pages.pop(name)) for name in NEVER_TASKS if name in pages]
    goal = about[0] if about else {"text": f"Carry out the tasks in {folder.resolve().name}"}
    documents = [document for each in about for document in each["documents"]]
    tasks = [_task(page) for page in pages.values() if _is_task(page)]
    if len(tasks) == len(pages):
        return goal | {"documents": documents, "tasks": tasks or None}
    if tasks:
        lacking = ", ".join(name for name, page in pages.items() if not _is_task(page))
        note = f"A model will plan from these files, as there is no `check` in: {lacking}"
        views.say(note, "yellow", to=views.err)
    return goal | {"documents": documents + [_document(page) for page in pages.values()]}


def _is_task(page: Page) -> bool:
    """Also with a misspelt `check`, so that the mistake is named."""
    return bool(get_close_matches("check", page.front, cutoff=0.8))


def _task(page: Page) -> views.Json:
    front, name = page.front, _name(str(page.front.get("name") or page.file.name))
    if front.get("check") == "":
        raise GraftError(f"{page.file}: its `check` is empty, and only a check can prove a task")
    if not page.body or "text" in front:
        raise GraftError(f"{page.file} must say what to do below its front matter, and only there")
    if not name.isascii():
        raise GraftError(f"{page.file}: give it a `name` of letters a to z, digits and dashes")
    if isinstance(needs := front.get("needs", []), str):
        needs = re.findall(r"[^,\s][^,]*", needs)
    given = front | {"name": name, "text": page.body, "needs": needs}
    task = validate(Task, given, str(page.file))
    return task.model_dump() | {"needs": list(map(_name, task.needs))}


def _name(file_name: str) -> str:
    """`Add the café.md` is the task `add-the-cafe`."""
    stem = re.sub(r"\.(md|markdown)$", "", file_name.strip().lower())
    letters = (
        each for each in unicodedata.normalize("NFKD", stem) if not unicodedata.combining(each)
    )
    return re.sub(r"[^\w-]+", "-", "".join(letters)).strip("-")


def _document(page: Page) -> dict[str, str]:
    is_ours = page.file.name == DESIGN and page.front.keys() <= {"goal", "check"}
    return {"name": page.file.name, "text": page.body if is_ours else page.text}


def _page(file: Path) -> Page:
    if not (text := read_text(file).strip()):
        raise GraftError(f"{file} is empty")
    opening = _OPENING.match(text)
    if not (opening and (closing := _CLOSING.search(text, opening.end()))):
        if opening and re.search(r"^check:", text, re.MULTILINE):
            raise GraftError(f"{file}: its front matter must end with a line of ---")
        return Page(file, {}, text, text)
    written = text[opening.end() : closing.start()].replace("\N{NO-BREAK SPACE}", " ")
    front = _front_matter(file, written)
    return Page(file, front, text[closing.end() :].strip() if front else text, text)


def _front_matter(file: Path, written: str) -> dict[str, Any]:
    if len(written) > MAX_FRONT_MATTER:
        raise GraftError(f"{file}: its front matter is over {MAX_FRONT_MATTER:,} characters")
    keys = Counter(re.findall(r"^([\w-]+)[ \t]*:(?:\s|$)", written.lower(), re.MULTILINE))
    if repeated := [key for key, count in keys.items() if count > 1]:  # YAML would keep the last
        raise GraftError(f"{file}: its front matter has `{repeated[0]}` twice")
    try:
        # The base loader makes only strings, so `check: true` is a command.
        fields = yaml.load(_UNQUOTED.sub(r"\1: >-\n  ", written), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise GraftError(f"{file}: its front matter is not valid YAML: {problem}") from None
    if not isinstance(fields, dict):
        if re.search(r"^\s*check", written, re.MULTILINE | re.I):
            raise GraftError(f"{file}: write its front matter as `check: COMMAND`, with the space")
        return {}  # only text between two rules
    return {
        key.lower().replace("-", "_"): value.strip() if isinstance(value, str) else value
        for key, value in fields.items()
    }


def _write_page(file: Path, front: dict[str, Any], body: str) -> None:
    given = {key: value for key, value in front.items() if value}
    written = yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=MAX_FRONT_MATTER)
    file.write_text(f"---\n{written}---\n\n{body.strip()}\n", "utf-8")


def _refuse_if_a_path(goal: str, path: Path) -> None:
    """A sentence may name a file too, so a slash or a suffix alone tells nothing."""
    missing = next(each for each in reversed((path, *path.parents)) if not os.path.exists(each))  # noqa: PTH110
    siblings = [each.name for each in missing.parent.glob("*")]
    alike = [name for name in siblings if name.count(" ") == missing.name.count(" ")]
    nearest = get_close_matches(missing.name, alike, 1, cutoff=0.8)
    has_ending = goal.endswith(("/", os.sep)) or path.suffix.lower() in (*SUFFIXES, ".txt", ".rst")
    has_start = missing.parent != Path() or goal.startswith(("./", f".{os.sep}"))
    is_one_word = len(goal.split()) == 1 and (has_ending or _name(goal).isascii())
    is_near = nearest and (" " in missing.name or has_ending)
    if is_one_word or is_near or (has_start and has_ending):
        advice = "a goal in words is a sentence, with a full stop"
        if nearest:
            advice = f"did you mean {str(missing.with_name(nearest[0]))!r}?"
        raise NotFound(f"there is no file or folder {goal!r}; {advice}")
