"""Tables in the docs: each stands between `<!-- its name -->` and `<!-- end -->`."""

import re
from pathlib import Path

from hqc_qiskit.atomic import atomic_path

DOCS = Path(__file__).parent.parent / "docs"
_SLOT = re.compile(r"<!-- (\S+) -->\n.*?<!-- end -->", re.DOTALL)


def markdown(rows: list[dict]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def slots(page: str) -> list[str]:
    return _SLOT.findall((DOCS / page).read_text(encoding="utf-8"))


def fill(page: str, tables: dict[str, str]) -> None:
    def filled(slot: re.Match) -> str:
        name = slot[1]
        return f"<!-- {name} -->\n\n{tables[name]}\n\n<!-- end -->" if name in tables else slot[0]

    text = _SLOT.sub(filled, (DOCS / page).read_text(encoding="utf-8"))
    with atomic_path(DOCS / page) as scratch:
        scratch.write_text(text, encoding="utf-8")
