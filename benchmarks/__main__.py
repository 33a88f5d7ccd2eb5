"""Runs the benchmarks, and writes each table into its place in the docs."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from .pages import DOCS, fill, markdown, slots


def main() -> None:
    # The tables of the paper's experiment have no module in their names, and their own script.
    known = {
        name: page.name
        for page in sorted(DOCS.glob("*.md"))
        for name in slots(page.name)
        if "." in name
    }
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
        table = markdown(getattr(import_module(f"benchmarks.{module}"), function)())
        print(f"{name}\n{table}\n", flush=True)
        fill(known[name], {name: table})


if __name__ == "__main__":
    main()
