"""`python -m flowctl.cli`."""

from flowctl.cli.main import main

main()
