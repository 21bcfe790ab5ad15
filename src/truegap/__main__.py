"""`python -m truegap` is the `truegap` command."""

from truegap.cli.main import main

if __name__ == "__main__":
    main(prog_name="truegap")
