"""Lists of strings as TOML and Python write them, edited in their own style."""

import re

from grafthost.repair.rules.tools.code import Edit, newline_of, spliced

_TOKEN = re.compile(
    r"""\#[^\r\n]* | (?P<string> "(?:[^"\\\r\n]|\\.)*" | '[^'\r\n]*' ) | [^\s]""", re.VERBOSE
)


def items(text: str, opening: int) -> list[re.Match[str]] | None:
    """The strings of the list whose bracket is at `opening`. None if it holds anything else."""
    tokens = _tokens(text, opening)
    return None if tokens is None else [token for token in tokens if token["string"]]


def appended(text: str, opening: int, item: str) -> str | None:
    if not (tokens := _tokens(text, opening)):
        return None
    closing = tokens.pop()
    last = next((token for token in reversed(tokens) if token["string"]), None)
    quote = last[0][0] if last and last[0][0] not in item else "'" if '"' in item else '"'
    item, newline = quote + item + quote, newline_of(text)
    line = max(text.rfind(each, 0, closing.start()) for each in "\r\n") + 1
    if text[line : closing.start()].strip():  # the bracket shares its line
        at = last.end() if last else closing.start()
        return spliced(text, [Edit(at, at, f", {item}" if last else item)])
    indent = _indent_at(text, last.start()) if last else ""
    has_comma = last is None or tokens[-1][0] == ","
    edits = [Edit(line, line, f"{indent or '    '}{item}{',' * has_comma}{newline}")]
    return spliced(
        text, [*edits, *([Edit(last.end(), last.end(), ",")] if last and not has_comma else [])]
    )


def with_line_after(text: str, position: int, line: str) -> str:
    """Add a line below the one that holds the position."""
    rest = re.compile(r"[^\r\n]*").match(text, position)
    assert rest
    return spliced(text, [Edit(rest.end(), rest.end(), newline_of(text) + line)])


def _tokens(text: str, opening: int) -> list[re.Match[str]] | None:
    found = []
    for token in _TOKEN.finditer(text, opening + 1):
        if token["string"] or token[0] in ",]":
            found.append(token)
        elif not token[0].startswith("#"):
            break
        if token[0] == "]":
            return found
    return None


def _indent_at(text: str, position: int) -> str:
    line = re.split(r"[\r\n]", text[:position])[-1]
    return line[: len(line) - len(line.lstrip())]
