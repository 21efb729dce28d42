"""A pytest plugin with which several workers share two cores well."""

import fcntl
import gc
import hashlib
import os

import pytest

# The folders with long files come first, so that no worker is left to finish one alone.
LONGEST = [
    "estimators",
    "stream",
    "history",
    "docs",
    "deploy",
    "core",
    "checkpoint",
    "files",
    "schema",
    "recipes",
]

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Deal the Kafka files, which mostly wait, in among those that compute."""
    files = dict.fromkeys(item.path for item in items)
    waiting = [path for path in files if path.parent.name == "kafka"]
    ranks = {folder: rank for rank, folder in enumerate(LONGEST)}
    computing = [path for path in files if path not in waiting]
    computing.sort(key=lambda path: ranks.get(path.parent.name, len(ranks)))
    places = {path: n for n, path in enumerate(computing)}
    places |= {path: 2 * n + 3.5 for n, path in enumerate(waiting)}
    items.sort(key=lambda item: places[item.path])


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every library and every test


@pytest.fixture(scope="session", autouse=True)
def compiling_once(tmp_path_factory):
    """Have a worker wait for a kernel that another is compiling, and then load it from disk."""
    from ocostream.compiler import jit
    from ocostream.compiler.fingerprint import fingerprint

    fingerprint()  # reads the compiler once, before the patch below could rename every kernel
    compile_cached = jit.compile_cached
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent

    def in_turn(function, signature, *rest):
        name = hashlib.sha256(f"{function.__qualname__}{signature}".encode()).hexdigest()
        with (folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                return compile_cached(function, signature, *rest)
            finally:  # closing would not do, since a forked child may hold the file open too
                fcntl.flock(lock, fcntl.LOCK_UN)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit, "compile_cached", in_turn)
        yield
