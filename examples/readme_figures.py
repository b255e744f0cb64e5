"""Draw the README's figures: the shipped example's five-sigma tail, and its limit.

Usage: python examples/readme_figures.py [FOLDER]
"""

import sys
from pathlib import Path

import fivesigma


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = fivesigma.load("example:wh")
    for name, result in (("significance", fivesigma.significance(model)), ("limit", fivesigma.limit(model))):
        figure = result.plot().figure
        figure.set_size_inches(6.8, 3.6)
        figure.savefig(folder / f"{name}.png", dpi=100)
        print(folder / f"{name}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
