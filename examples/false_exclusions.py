"""Junk's question: how often is at least one of many signals excluded, where there is sensitivity and where not?

Usage: python examples/false_exclusions.py
"""

import numpy as np

from fivesigma import build, channel, false_exclusions, sample

SEARCHES, BACKGROUND = 10, 400


def main() -> None:
    print("| Signal events | Truth | By CLs | By CLs+b |\n|---|---|---|---|")
    known = np.full(SEARCHES, BACKGROUND)
    for events in (1, 20, 60):
        signals = events * np.eye(SEARCHES)  # each in a bin of its own
        models = [build(search=channel(known, background=known, signal=sample(row, signal=True))) for row in signals]
        for chance in false_exclusions(models, hypotheses=["background", "0"]).chances:
            truth = "no signal" if chance.hypothesis == "background" else "one of the signals"
            cells = f"{chance.cls:.3f} +- {chance.cls_error:.3f} | {chance.clsb:.3f} +- {chance.clsb_error:.3f}"
            print(f"| {events} | {truth} | {cells} |")


if __name__ == "__main__":
    main()
