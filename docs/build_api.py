"""Writes api.md from the docstrings: `python docs/build_api.py`."""

import inspect
import re
from pathlib import Path

import hqc_qiskit

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "estimators": "Estimators",
    "circuits": "Devices and circuits",
    "maths": "Functions on states and probabilities",
    "studies": "Studies, data and displays",
    "errors": "Errors",
}


def _signature(name: str, item: object) -> str:
    signature = inspect.signature(item)
    parameters = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return name + re.sub(r"<function (\S+) at \w+>", "...", text)


def _markdown(docstring: str) -> str:
    """A numpydoc string with its sections as lists and its examples as code."""
    summary, *sections = re.split(r"^(\w[\w ]+)\n-{3,}\n", docstring, flags=re.MULTILINE)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Attributes", "Returns", "Raises"):
            body = re.sub(r"^(\S.*)$", r"- `\1`", body, flags=re.MULTILINE).replace(
                "\n    ", "\n  "
            )
        summary += f"**{title}**\n\n{body}"
    return re.sub(r"^(>>> .*(?:\n.+)*)", r"```pycon\n\1\n```", summary, flags=re.MULTILINE)


def _members(kind: type) -> list[str]:
    lines = []
    for name in sorted(name for name in dir(kind) if not name.startswith("_")):
        member = getattr(kind, name)
        function = getattr(member, "fget", member)
        module = getattr(function, "__module__", None) or ""
        if inspect.isroutine(function) and module.startswith("hqc_qiskit"):
            title = name if isinstance(member, property) else _signature(name, member)
            lines.append(f"- `{title}` {' '.join((inspect.getdoc(member) or '').split())}".rstrip())
    return ["**Methods and properties**", "\n".join(lines)] if lines else []


def render() -> str:
    blocks = [
        "# API reference",
        "Every name is importable from `hqc_qiskit`. `python docs/build_api.py` writes this page "
        "from the docstrings.",
    ]
    for layer, title in SECTIONS.items():
        blocks.append(f"## {title}")
        for name in sorted(hqc_qiskit.__all__):
            item = getattr(hqc_qiskit, name)
            if item.__module__.split(".")[1] == layer:
                blocks.append(f"### {name}")
                if layer != "errors":
                    blocks.append(f"`{_signature(name, item)}`")
                blocks.append(_markdown(inspect.getdoc(item)))
                blocks += _members(item) if inspect.isclass(item) else []
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
