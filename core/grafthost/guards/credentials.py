"""Finds credentials in text, by the shapes that their issuers give them."""

import re
from collections.abc import Iterator

_ISSUED = re.compile(
    r"""(?<![\w-])(?:
        gh[pousr]_[A-Za-z0-9]{30,255} | github_pat_\w{30,255} | glpat-[\w-]{20,255}
        | sk-[\w-]{20,255} | [sr]k_live_\w{16,255} | whsec_[\w+/=]{20,255}
        | xox[abeprs]-[\w-]{10,255} | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{35}
        | hf_[A-Za-z]{30,64} | pypi-[\w-]{50,512} | npm_[A-Za-z0-9]{36}
        | graft_(?!secret_)[\w-]{43}
        | eyJ[\w-]{10,4096}\.eyJ[\w-]{10,16384}\.[\w-]{10,4096}
    )
    | -----BEGIN[A-Z\ ]{0,30}PRIVATE\ KEY-----[\w\s+/=:,\\]{0,16384}""",
    re.VERBOSE,
)
_IN_CONTEXT = re.compile(
    r"""://[^\s/:@]{1,128}:(?P<in_url>[^\s/@${]{4,256})@
    | \bBearer\ (?P<bearer>(?=[\w.~+/-]{0,64}\d)[\w.~+/-]{20,4096}=*)
    | (?i:password|passwd|secret|token|api[_-]?key)["']?\s{0,3}[=:]\s{0,3}
      ["'](?P<assigned>(?=[^"'\s]{0,64}\d)[^"'\s${]{8,512})["']""",
    re.VERBOSE,
)


def find(text: str) -> Iterator[tuple[int, int]]:
    for found in _ISSUED.finditer(text):
        if not found[0].islower() or any(map(str.isdigit, found[0])):  # not sk-learn-style-words
            yield found.span()
    for found in _IN_CONTEXT.finditer(text):
        assert found.lastgroup
        yield found.span(found.lastgroup)
