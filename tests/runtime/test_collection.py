"""What nobody uses is collected, and nothing else."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from grafthost.common import folders
from grafthost.runtime.collector import Collector
from grafthost.settings.packages import PackageSettings
from tests.support import repos
from tests.support.host import Graft, eventually

DAY = 86_400


def age(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def cached(cache, name, days):
    """A folder of one megabyte, last used so many days ago."""
    folders.build_once(
        cache / name, lambda aside: (aside / "file").write_bytes(os.urandom(1 << 20))
    )
    age(cache / name, days)
    return cache / name


def left(cache):
    return sorted(str(each.relative_to(cache)) for each in cache.glob("*/*/"))


def test_the_least_lately_used_go_until_the_rest_fit(tmp_path):
    for days, name in enumerate(["trees/a", "mirrors/b", "environments/c", "wheels/d"], 1):
        cached(tmp_path, name, days)
    Collector(tmp_path, PackageSettings(cache_mb=3)).collect()
    assert left(tmp_path) == ["mirrors/b", "trees/a"]
    Collector(tmp_path, PackageSettings(cache_days=1.5)).collect()
    assert sorted(each.name for each in tmp_path.glob("*/*")) == ["a", "a.lock"]


def test_what_is_held_locked_or_just_used_stays(tmp_path):
    held, locked, touched, _ = (cached(tmp_path, f"trees/{name}", 99) for name in "abcd")
    for name in ("building", "abandoned"):
        repos.write(tmp_path / "trees", {f"{name}.partial-1/file": "", f"{name}.lock": ""})
    folders.touch(touched)
    with folders.held(held), folders.locked(locked), folders.locked(tmp_path / "trees/building"):
        Collector(tmp_path, PackageSettings(cache_mb=1)).collect()
    assert left(tmp_path) == ["trees/a", "trees/b", "trees/building.partial-1", "trees/c"]


def test_a_folder_is_never_discarded_from_under_its_holder(tmp_path):
    folder = tmp_path / "tree"

    def use():
        folders.build_once(folder, lambda aside: (aside / "file").touch())
        try:
            with folders.held(folder):
                time.sleep(0.001)
                return (folder / "file").exists()
        except FileNotFoundError:
            return None

    with ThreadPoolExecutor(4) as pool:
        pairs = [
            (pool.submit(use), pool.submit(folders.discard, folder, float("inf")))
            for _ in range(300)
        ]
    assert {used.result() for used, _ in pairs} - {None} == {True}


def test_a_run_outlasts_collection_and_a_collected_agent_comes_back(tmp_path):
    body = """
        (host.data_dir / "started").touch()
        while event.text and not (host.data_dir / "go").exists():
            time.sleep(0.05)
        import late, annotated_types
        return late.VALUE
    """
    with Graft(tmp_path, packages={"idle_memory_mb": 1}) as graft:
        cache = graft.home / "cache"

        def collected_to(trees):
            for each in (*cache.glob("*/*/"), cache / "collected"):
                with suppress(FileNotFoundError):
                    age(each, 99)
            time.sleep(0.3)
            return len(list(cache.glob("trees/*/"))) == trees

        graft.add(repos.agent()).output()
        agent = graft.add(repos.agent(body, "import time") | {"late.py": "VALUE = 7"})
        run = agent.start("wait")
        started = eventually(lambda: list(graft.home.glob("data/*/started")))[0]
        eventually(lambda: collected_to(1))  # the idle worker was too heavy, so its tree is free
        started.with_name("go").touch()
        assert eventually(lambda: graft.get(f"runs/{run['id']}")["output"]) == 7
        eventually(lambda: collected_to(0))
        assert agent.output() == 7
