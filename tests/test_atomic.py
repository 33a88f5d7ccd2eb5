import json
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hqc_qiskit.atomic import atomic_path, check_writable
from hqc_qiskit.studies.paper.trial import Record, RecordFile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's pipes and devices")

RECORD = Record("key", "paper", "moons", "HQC1", "finished")


def write(path, content=b"new"):
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old"
    path.write_bytes(b"old")
    return path


@pytest.fixture
def pipe(tmp_path):
    """A named pipe, and its reading end."""
    path = tmp_path / "pipe"
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        yield path, reader


@pytest.fixture
def null_device(tmp_path):
    path = tmp_path / "null"
    try:
        os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(1, 3))
        path.write_bytes(b"")
    except PermissionError:
        pytest.skip("this user or folder cannot have devices")
    return path


def test_a_failure_leaves_the_file_and_nothing_else(old):
    with pytest.raises(KeyError), atomic_path(old) as scratch:
        scratch.write_bytes(b"half")
        raise KeyError
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_file_keeps_its_mode_also_behind_a_link(old, mode):
    old.chmod(mode)
    link = old.with_name("link")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", mode)


def test_a_file_keeps_its_owner(old):
    if os.geteuid():
        pytest.skip("only root gives files away")
    os.chown(old, 1234, 5678)
    write(old)
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


@pytest.mark.parametrize("action", [write, check_writable])
def test_a_read_only_file_is_refused(old, action):
    old.chmod(0o444)
    with pytest.raises(PermissionError, match="old: it is read-only"):
        action(old)
    assert old.read_bytes() == b"old"


def test_a_link_into_a_missing_folder_is_refused_early(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "absent" / "file")
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent"):
        check_writable(tmp_path / "link")


def test_a_pipe_gets_the_content_and_stays_a_pipe(pipe):
    path, reader = pipe
    write(path)
    assert reader.read() == b"new"
    assert path.is_fifo()


def test_a_pipe_without_a_name_as_in_process_substitution():
    reading, writing = os.pipe()
    content = bytes(range(256)) * 1000
    with open(reading, "rb") as reader, ThreadPoolExecutor(1) as pool:
        received = pool.submit(reader.read)
        with open(writing, "wb"):
            write(f"/proc/self/fd/{writing}", content)
        assert received.result() == content


def test_a_device_stays_a_device(null_device):
    write(null_device)
    file = RecordFile(null_device)
    file.append(RECORD)
    assert file.read() == {}
    assert null_device.is_char_device()


def test_results_flow_through_a_pipe_that_stays_open(pipe):
    path, reader = pipe
    file = RecordFile(path)
    assert file.read() == {}
    assert json.loads(reader.read(1000))["version"] == 1
    # An end of file would be b"".
    assert reader.read(1000) is None
    file.append(RECORD)
    assert Record(**json.loads(reader.read(1000))) == RECORD


def test_read_only_results_are_read_and_not_added_to(tmp_path):
    path = tmp_path / "results"
    RecordFile(path).append(RECORD)
    path.chmod(0o444)
    assert RecordFile(path).read() == {"key": RECORD}
    with pytest.raises(PermissionError, match="read-only"):
        RecordFile(path).append(RECORD)
