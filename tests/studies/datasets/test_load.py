import gzip
import hashlib
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from hqc_qiskit.studies.datasets import load, load_dataset

CONTENT = gzip.compress(b"a\tb\ttarget\n1\t2\t0\n3\t\t1\n5\t6\t1\n")
OTHER_CONTENT = gzip.compress(b"a\ttarget\n1\t0\n2\t1\n")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        if server.stall == "before":
            server.released.wait()
            return
        self.send_response(server.status)
        self.send_header("Content-Length", str(server.length or len(server.body)))
        self.end_headers()
        self.wfile.write(server.body)
        if server.stall == "during":
            server.released.wait()

    def log_message(self, *arguments):
        pass


def point_downloads_at(monkeypatch, port):
    monkeypatch.setattr(load, "URL", f"http://127.0.0.1:{port}/{{revision}}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server that stands in for PMLB in every test here."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(paths=[], status=200, body=CONTENT, length=None, stall=None)
        server.released = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_downloads_at(monkeypatch, server.server_port)
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def pin(monkeypatch):
    monkeypatch.setitem(load.PINNED_SHA256, "banana", hashlib.sha256(CONTENT).hexdigest())


def cache(folder, name, content):
    (folder / name).mkdir()
    path = folder / name / f"{name}.tsv.gz"
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("name", "source"),
    [("banana", "v1.0.1.post3"), ("pima", "v1.0.1.post3"), ("heart_disease_zurich", "master")],
)
def test_a_set_is_downloaded_once_into_the_layout_of_pmlb(server, pin, tmp_path, name, source):
    for _ in range(2):
        dataset = load_dataset(name, data_dir=tmp_path / "new")
    assert server.paths == [f"/{source}/{name}/{name}.tsv.gz"]
    assert (tmp_path / "new" / name / f"{name}.tsv.gz").read_bytes() == CONTENT
    assert (dataset.X.tolist(), dataset.y.tolist()) == ([[1, 2], [5, 6]], [0, 1])
    assert dataset.notes == ("Skipped 1 row with missing values.",)
    assert dataset.X.flags.writeable


@pytest.mark.parametrize(
    ("name", "behaviour", "cause"),
    [
        ("banana", {"status": 404}, "HTTP 404.*moved or removed"),
        ("sonar", {"status": 503}, "HTTP 503.*Try again"),
        ("banana", {"length": 1000}, "cut off"),
        ("sonar", {"body": CONTENT[:-9]}, "cut off"),
        ("sonar", {"body": b"<html>Sign in</html>"}, "not a gzip file"),
        ("sonar", {"body": b""}, "cut off"),
        ("banana", {"body": OTHER_CONTENT}, "another SHA-256 hash"),
        ("banana", {"stall": "before"}, "silent for"),
        ("sonar", {"stall": "during", "length": 1000}, "silent for"),
    ],
)
def test_a_failed_download_names_its_cause_and_leaves_no_file(
    server, pin, tmp_path, monkeypatch, name, behaviour, cause
):
    vars(server).update(behaviour)
    if server.stall:
        monkeypatch.setattr(load, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(OSError, match=f"Cannot download {name} .*{cause}"):
        load_dataset(name, data_dir=tmp_path)
    assert not list((tmp_path / name).iterdir())
    (tmp_path / name / f"{name}.tsv.gz").write_bytes(CONTENT)
    assert len(load_dataset(name, data_dir=tmp_path).y) == 2


def test_no_connection(tmp_path, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        point_downloads_at(monkeypatch, not_listening.getsockname()[1])
        with pytest.raises(ConnectionError, match="no network connection"):
            load_dataset("banana", data_dir=tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("sonar", CONTENT[:-9], "cut off"),
        ("banana", OTHER_CONTENT, "another SHA-256 hash"),
        ("sonar", gzip.compress(b"a\tb\n1\t2\n"), "'target' column"),
    ],
    ids=["cut off", "other version", "no target"],
)
def test_a_bad_cached_file_is_reported_and_kept(pin, tmp_path, name, content, cause):
    path = cache(tmp_path, name, content)
    with pytest.raises(OSError, match=f"{name}.tsv.gz .*{cause}.*Delete it"):
        load_dataset(name, data_dir=tmp_path)
    assert path.read_bytes() == content
    assert len(load_dataset(name, data_dir=tmp_path / "other").y) == 2
    path.unlink()
    assert len(load_dataset(name, data_dir=tmp_path).y) == 2


def test_a_read_only_cache_named_by_the_environment(server, tmp_path, monkeypatch):
    path = cache(tmp_path, "not_in_the_index", CONTENT)
    monkeypatch.setenv("HQC_QISKIT_DATA", str(tmp_path))
    for folder in (path.parent, tmp_path):
        folder.chmod(0o555)
    assert len(load_dataset("not_in_the_index").y) == 2
    assert set(tmp_path.rglob("*")) == {path, path.parent}
    assert not server.paths


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"cannot be written.*--data-dir"):
        load_dataset("banana", data_dir=tmp_path / "file")


def test_a_regression_set_is_refused(tmp_path):
    cache(tmp_path, "prices", gzip.compress(b"a\ttarget\n1\t0.5\n2\t1\n"))
    with pytest.raises(ValueError, match="continuous target"):
        load_dataset("prices", data_dir=tmp_path)


def test_a_set_that_has_hardly_a_complete_row(tmp_path):
    path = cache(tmp_path, "gaps", gzip.compress(b"a\tb\ttarget\n1.125\t\t0\n2.0\t3\t1\n"))
    with pytest.raises(ValueError, match=r"no two classes.*gaps.tsv.gz.*--drop"):
        load_dataset("gaps", data_dir=tmp_path)
    assert load_dataset(str(path), drop="b").X.tolist() == [[1.125], [2]]


def test_the_pins_match_the_real_files(pmlb_dir):
    shapes = {name: load_dataset(name, data_dir=pmlb_dir).X.shape for name in load.PINNED_SHA256}
    assert len(shapes) == 12
    assert shapes["titanic"] == (2201, 3)


@pytest.mark.parametrize(
    ("name", "shape", "n_classes"),
    [
        ("breast_cancer", (569, 30), 2),
        ("iris", (150, 4), 3),
        ("wine", (178, 13), 3),
        ("digits", (1797, 64), 10),
        ("moons", (200, 2), 2),
        ("gaussian", (200, 2), 2),
    ],
)
def test_built_in_sets_are_the_same_every_time(name, shape, n_classes):
    dataset = load_dataset(name)
    assert (dataset.X.shape, len(set(dataset.y))) == (shape, n_classes)
    assert len(dataset.feature_names) == shape[1]
    np.testing.assert_array_equal(dataset.X, load_dataset(name).X)


@pytest.mark.parametrize(
    ("typo", "advice"),
    [("bannana", "Did you mean banana"), ("IRIS", "Did you mean iris"), ("zzzz", "built-in names")],
)
def test_a_typo_gets_near_names(tmp_path, typo, advice):
    with pytest.raises(ValueError, match=advice):
        load_dataset(typo, data_dir=tmp_path)


def test_a_named_set_takes_no_other_target():
    with pytest.raises(ValueError, match="Leave out --target"):
        load_dataset("iris", target="petal width (cm)")


def test_a_file_needs_no_extension(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").write_text("a,y\n1,u\n2,v\n3,v\n")
    expected = "mine: 3 rows, 1 feature, 2 classes in 'y' ('u': 1, 'v': 2)"
    assert load_dataset("mine").describe() == expected


def test_importing_loads_no_reader():
    heavy = "{'pandas', 'sklearn', 'pooch', 'clevercsv'}"
    code = f"import sys, hqc_qiskit.studies.datasets; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
