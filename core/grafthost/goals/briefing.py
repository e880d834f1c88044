"""Fits a worker's prompt into one argument of a command, which Linux limits to 128 KiB."""

from grafthost.common.text import start_of

ROOM_BYTES = 110_000  # the rest is for the system prompt
FRAME_BYTES = 60  # of a section's heading marks, and of the note of a cut


def cuts(*ranks: dict[str, str]) -> dict[str, str]:
    """Those sections that must be shorter, as they then read.

    Each rank has the room that the earlier ones leave, and its long sections share that equally.
    """
    room = ROOM_BYTES - sum(len(title.encode()) + FRAME_BYTES for rank in ranks for title in rank)
    shorter = {}
    for rank in ranks:
        encoded = {title: text.encode(errors="replace") for title, text in rank.items()}
        for place, title in enumerate(sorted(rank, key=lambda title: len(encoded[title]))):
            text, share = rank[title], room // (len(rank) - place)
            if len(encoded[title]) > share:
                kept = start_of(text, len(encoded[title][:share].decode(errors="ignore")))
                shorter[title] = f"{kept}\n[{len(text) - len(kept):,} more characters left out]"
            room -= min(len(encoded[title]), share)
    return shorter
