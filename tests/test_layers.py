import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import hqc_qiskit

ROOT = Path(hqc_qiskit.__file__).parent
LAYERS = ["cli", "studies", "estimators", "circuits", "maths"]
MATHS_LIBRARIES = {"array_api_compat", "numpy", "psutil", "scipy", "threadpoolctl"}
GPU_LIBRARIES = {"cupyx", "torch"}
MODULES = [path for layer in LAYERS for path in sorted((ROOT / layer).rglob("*.py"))]


def imports_of(path):
    """What a module imports when it runs, as dotted names."""
    package = ".".join(path.relative_to(ROOT.parent).parent.parts)
    pending = [ast.parse(path.read_text(encoding="utf-8"))]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            pending += ast.iter_child_nodes(node)


def test_imports_point_down_the_layers():
    for path in MODULES:
        layer = path.relative_to(ROOT).parts[0]
        for name in imports_of(path):
            top, *rest = name.split(".")
            where = f"{path} imports {name}"
            assert not any(part.startswith("_") and not part.endswith("__") for part in rest), where
            if top == "hqc_qiskit":
                assert rest[0] in [
                    *LAYERS[LAYERS.index(layer) :],
                    "atomic",
                    "errors",
                    "progress",
                ], where
            elif top.startswith("qiskit"):
                assert layer == "circuits", where
            elif layer == "maths":
                special = GPU_LIBRARIES if path.name == "linalg.py" else ()
                assert top in {*MATHS_LIBRARIES, *special, *sys.stdlib_module_names}, where


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "import hqc_qiskit as hq; X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]\n"
            "hq.save_model(hq.HelstromClassifierCV().fit(X, y), 'm'); hq.load_model('m')",
            {"qiskit", "qiskit_aer", "matplotlib"},
        ),
        (
            "from hqc_qiskit.cli.main import build_parser; build_parser().format_help()",
            {"numpy", "rich"},
        ),
    ],
)
def test_nobody_pays_for_imports_that_they_do_not_use(code, unwanted, tmp_path):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    loaded = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert not unwanted & set(loaded.split())


def test_studies_and_commands_read_no_private_fields():
    for path in (p for p in MODULES if p.relative_to(ROOT).parts[0] in ("cli", "studies")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
                private = node.attr.startswith("_") and not node.attr.endswith("__")
                assert not private or node.attr in ("_replace", "_asdict"), f"{path}:{node.lineno}"


def test_every_public_name_is_documented():
    assert [name for name in hqc_qiskit.__all__ if not getattr(hqc_qiskit, name).__doc__] == []
