"""Finds personal data in text. Checksums keep ids, versions and timestamps out of it."""

import ipaddress
import re
from collections.abc import Callable, Iterator


def _passes_luhn(text: str) -> bool:
    digits = [int(each) for each in reversed(text) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0


def _passes_mod_97(text: str) -> bool:
    compact = text.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in compact[4:] + compact[:4])) % 97 == 1


def _is_public(text: str) -> bool:
    try:
        return ipaddress.ip_address(text).is_global
    except ValueError:
        return False


_KINDS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "EMAIL": (r"(?<![\w.+-])[\w.+-]{1,64}(?=@[\w-]{1,63}\.[A-Za-z])", bool),  # its domain stays
    "IBAN": (r"\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _passes_mod_97),
    "CARD": (r"(?<![\w.-])[2-6](?:[ -]?[0-9]){12,18}(?![\w-])", _passes_luhn),
    "SSN": (r"(?<![\w-])[0-8][0-9]{2}-[0-9]{2}-[0-9]{4}(?![\w-])", bool),
    "PHONE": (
        r"(?<![\w.+-])(?:\+[0-9](?:[ ().-]{0,2}[0-9]){7,14}"
        r"|\(?[0-9]{3}\)?[ .-][0-9]{3}[.-][0-9]{4})(?![\w-])",
        bool,
    ),
    "IP": (r"(?<![\w.])(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?!\.?\w)", _is_public),
}
KINDS = tuple(_KINDS)
_PATTERNS = {kind: re.compile(pattern) for kind, (pattern, _) in _KINDS.items()}


def find(text: str) -> Iterator[tuple[int, int, str]]:
    for kind, (_, is_real) in _KINDS.items():
        yield from (
            (*each.span(), kind) for each in _PATTERNS[kind].finditer(text) if is_real(each[0])
        )
