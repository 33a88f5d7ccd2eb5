"""Runs the benchmarks, and writes each table under its heading in docs/benchmarks.md."""

import argparse
import os
import re
from importlib import import_module
from pathlib import Path

from hqc_qiskit.atomic import atomic_path

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
TABLE = re.compile(r"<!-- (\S+) -->\n(?:\|.*\n)*")


def markdown(rows: list[dict]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def main() -> None:
    known = TABLE.findall(PAGE.read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--data-dir", type=Path, help="cache folder for PMLB data")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(known):
        parser.error(f"there is no table {unknown.pop()}")
    # The commands under test run in other folders, and read the cache's place from here.
    if folder := args.data_dir or os.environ.get("HQC_QISKIT_DATA"):
        os.environ["HQC_QISKIT_DATA"] = str(Path(folder).resolve())
    for name in args.tables or known:
        module, function = name.split(".")
        rows = getattr(import_module(f"benchmarks.{module}"), function)()
        table = f"<!-- {name} -->\n{markdown(rows)}"
        print(table, flush=True)
        page = PAGE.read_text(encoding="utf-8")
        [old] = (match[0] for match in TABLE.finditer(page) if match[1] == name)
        with atomic_path(PAGE) as scratch:
            scratch.write_text(page.replace(old, table), encoding="utf-8")


if __name__ == "__main__":
    main()
