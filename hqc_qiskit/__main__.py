"""`python -m hqc_qiskit` is the `hqc-qiskit` command."""

from .cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
