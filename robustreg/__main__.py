"""`python -m robustreg` is the command line."""

from robustreg.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
