"""`python -m spamnb`."""

from spamnb.cli.main import main

main()
