"""Text from outside, made fit to show and cut to size."""

import json
import re
import string

# What could move the cursor, start a line, or reorder or hide what a person reads.
_HIDDEN = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    r"\u200b-\u200f\u2028-\u202e\u2060-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0"
    r"\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_DECEPTIVE = re.compile(f"[{_HIDDEN}]")
_SIGN = rf"[^\x00-\xa0{_HIDDEN}]"  # visible, and not ASCII
# Emoji and scripts such as Persian are spelt with a joiner or a selector beside such a sign.
_SPELLING = re.compile(
    rf"(?<={_SIGN})[\u200c\u200d\ufe0e\ufe0f]|(?<={_SIGN}\ufe0f)\u200d|\u200c{_SIGN}|\ufe0f\u20e3"
)

LONGEST_WORD = 200
# Quotes and commas are all that parts the words of compact JSON.
_IN_WORDS = "".join({*string.ascii_letters, *string.digits, *string.punctuation} - {'"', ","})
_IN_NUMBERS = string.digits + " +-()\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def is_unseen(character: str) -> bool:
    """Stricter than `harmless`, which leaves prose readable: odd spaces and all joiners count."""
    return not character.isprintable() or bool(_DECEPTIVE.match(character))


def harmless(text: object) -> str:
    return _DECEPTIVE.sub(_escaped, str(text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def as_text(value: object, indent: int | None = None) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=indent, ensure_ascii=False)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def shortened(text: str, limit: int) -> str:
    """Its start and its end. Take secrets out first: half of one would not be found."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [{len(text) - limit:,} characters left out] {text[-limit // 2 :]}"


def _escaped(found: re.Match[str]) -> str:
    return found[0] if _SPELLING.match(found.string, found.start()) else ascii(found[0])[1:-1]


def start_of(text: str, limit: int) -> str:
    """Cut between words: guards would not know half of an address, a card's number or a key."""
    if len(text) <= limit:
        return text
    head = text[:limit]
    return head[:-LONGEST_WORD] + head[-LONGEST_WORD:].rstrip(_IN_WORDS).rstrip(_IN_NUMBERS)
