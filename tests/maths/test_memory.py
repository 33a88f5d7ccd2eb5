import subprocess
import sys

import psutil
import pytest

from hqc_qiskit.maths import memory

NO_CAP = str(2**63 - 4096)


@pytest.fixture(autouse=True)
def default_limit(monkeypatch):
    monkeypatch.delenv(memory.LIMIT_VARIABLE, raising=False)
    memory._installed_memory.cache_clear()
    yield
    memory._installed_memory.cache_clear()


@pytest.mark.parametrize(
    ("groups", "files", "cap"),
    [
        ("0::/", {"memory.max": "2000"}, 2000),
        ("0::/job/step", {"job/memory.max": "3000", "job/step/memory.max": "max"}, 3000),
        ("0::/job", {"job/memory.max": "max", "other/memory.max": "10"}, None),
        ("5:cpu:/\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "4000"}, 4000),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": NO_CAP}, None),
        (None, {}, None),
    ],
    ids=["container", "cap above", "no cap", "version 1", "version 1, no cap", "no cgroups"],
)
def test_the_limit_is_half_of_a_containers_cap(tmp_path, monkeypatch, groups, files, cap):
    for name, content in (files | ({"own": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.memory_limit() == (cap or psutil.virtual_memory().total) // 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_what_the_limit_allows_can_be_had_under_ulimit(kind):
    code = (
        "import mmap, resource; from hqc_qiskit.maths.memory import memory_limit\n"
        f"resource.setrlimit(resource.{kind}, (2 * 10**9, 2 * 10**9))\n"
        "held = [mmap.mmap(-1, 10**9, mmap.MAP_PRIVATE)]\n"
        "print(limit := memory_limit()); mmap.mmap(-1, limit, mmap.MAP_PRIVATE)"
    )
    limit = int(subprocess.check_output([sys.executable, "-c", code]))
    assert 100e6 < limit < 500e6


def test_the_variable_sets_the_limit(monkeypatch):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "0.5")
    memory.require_memory(500_000_000, "This", "")
    with pytest.raises(MemoryError, match=r"This needs about 0\.6 GB .* 0\.5 GB .* Ask less"):
        memory.require_memory(600_000_000, "This", "Ask less.")
