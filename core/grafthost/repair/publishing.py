"""Pushes an approved commit, and nothing else."""

import asyncio

from grafthost.repair.records import Patch
from grafthost.repos.remote import BranchMoved
from grafthost.repos.store import GitStore


async def publish(git: GitStore, patch: Patch) -> None:
    mirror = await git.mirror_with(patch.pin)
    try:
        await asyncio.to_thread(mirror.push, patch.ref, patch.base, patch.commit)
    except BranchMoved:
        # A host that died just after pushing finds the branch moved, by that very push and more.
        head = await git.resolve(patch.pin.source)
        if not await asyncio.to_thread(mirror.descends_from, head.commit, patch.commit):
            raise
