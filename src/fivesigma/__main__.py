"""``python -m fivesigma``."""

from .cli import main

main()
