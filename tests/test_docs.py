import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from hqc_qiskit.cli.options import build_parser

ROOT = Path(__file__).parent.parent
TEXTS = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize(
    "page", [path for path, text in TEXTS.items() if "```python" in text], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", TEXTS[page], flags=re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


def test_commands_parse():
    text = "".join(TEXTS.values()).replace("\\\n", " ")
    commands = re.findall(r"^(?:\$ )?hqc-qiskit (.*)$", text, flags=re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        assert build_parser().parse_args(shlex.split(command, comments=True)).command


def test_links_lead_somewhere():
    for page, text in TEXTS.items():
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_api_reference_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "build_api.py"))["render"]
    assert render() == TEXTS[ROOT / "docs" / "api.md"], "run python docs/build_api.py"
