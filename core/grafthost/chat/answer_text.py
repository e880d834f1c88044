"""What a run that succeeded has to say. The command line imports this, so it stays light."""

from typing import Any

from grafthost.common.text import as_text


def answer_text(output: Any, emitted: str, indent: int | None = None) -> str:
    return as_text(emitted if output is None else output, indent)
