"""Packs that are quick to write, rather than small."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from dulwich.object_store import BaseObjectStore, DiskObjectStore
from dulwich.objects import ObjectID, hex_to_sha
from dulwich.pack import UnpackedObject, write_pack_data

SMALL_BYTES, MAX_SMALL = 256 << 10, 16


def write(objects: BaseObjectStore, shas: Collection[ObjectID], file: BinaryIO) -> None:
    """Each object whole, because to reuse deltas dulwich inflates every object in the store."""

    def record(sha: ObjectID) -> UnpackedObject:
        kind, content = objects.get_raw(sha)
        return UnpackedObject(kind, decomp_chunks=[content], sha=hex_to_sha(sha))

    write_pack_data(
        file.write,
        map(record, shas),
        objects.object_format,
        num_records=len(shas),
        compression_level=1,
    )


def copy(origin: BaseObjectStore, shas: Collection[ObjectID], objects: DiskObjectStore) -> None:
    file, keep, discard = objects.add_pack()
    try:
        write(origin, shas, file)
    except BaseException:
        discard()
        raise
    keep()


def merge_small(objects: DiskObjectStore) -> None:
    """Each fetch leaves a pack, and each look-up opens them all. Readers cope with their going."""
    small = [pack for pack in objects.packs if Path(pack.data.path).stat().st_size < SMALL_BYTES]
    if len(small) > MAX_SMALL:
        shas = {sha for pack in small for sha in pack}
        copy(objects, shas, objects)
        folder = Path(objects.pack_dir)
        for path in (*folder.iterdir(), folder):  # or a power cut could leave neither old nor new
            os.fsync(descriptor := os.open(path, os.O_RDONLY))
            os.close(descriptor)
        for pack in small:
            if len(pack) < len(shas):  # or it is the merged one
                (file := Path(pack.data.path)).with_suffix(".idx").unlink()
                file.unlink()
