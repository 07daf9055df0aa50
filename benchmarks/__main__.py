"""Runs the cases and prints a Markdown table. The exit status is 1 if any target is missed."""

import argparse
import re
import sys
from pathlib import Path
from statistics import geometric_mean

from benchmarks.client import serving
from benchmarks.harness import Race, all_cases
from benchmarks.race import Entry, Outcome, Track


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _describe(entry: Entry) -> str:
    text = f"{entry.peer} {'' if entry.finished else 'over '}{_duration(entry.seconds)}"
    return text if entry.counts else f"({text}, {entry.agreement.text})"


def _race_row(race: Race, outcome: Outcome) -> tuple[list[str], bool]:
    rival = outcome.rival
    answer = rival.agreement.text
    if outcome.seconds > 1 and outcome.overhead > 0.25:
        answer += f"; {outcome.overhead:.0%} outside the core"
    # A faster peer whose answer is too poor to count is shown in brackets.
    poorer = [entry for entry in outcome.others if not entry.counts and entry.seconds < rival.seconds]
    shown = [rival, *(poorer[:1] if not rival.peer.endswith("served") else [])]
    cells = [
        _duration(outcome.seconds),
        "; ".join(_describe(entry) for entry in shown),
        f"{'' if rival.finished else 'over '}{outcome.ratio:.1f}x",
        f"{race.target:g}x",
        answer,
    ]
    return cells, outcome.ratio >= race.target and rival.agreement.met


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the cases' names")
    parser.add_argument("--data", type=Path, help="the folder of outside data: see docs/performance.md")
    arguments = parser.parse_args()
    chosen = {name: case for name, case in all_cases().items() if re.search(arguments.only, name)}
    ratios, misses = [], 0
    print("| Case | Covey | Fastest peer | Ratio | Target | Answer | Met |\n" + "|---" * 7 + "|")
    with serving(arguments.data) as covey, Track(covey) as track:
        for name, case in chosen.items():
            try:
                if isinstance(case, Race):
                    outcome = track.race(name, case)
                    ratios.append(outcome.ratio)
                    cells, met = _race_row(case, outcome)
                elif case.needs_data and not arguments.data:
                    raise ImportError("it needs --data")
                else:
                    text, met, _ = case.run(covey)
                    cells = ["", "", "", "", text]
                verdict = "yes" if met else "NO"
            except ImportError as absence:
                cells, verdict = ["", "", "", "", str(absence)], "skipped"
            except Exception as fault:
                cells, verdict = ["", "", "", "", repr(fault)[:300]], "NO"
            covey.forget()
            misses += verdict == "NO"
            print(f"| {name} | {' | '.join(cells)} | {verdict} |", flush=True)
    if ratios:
        print(
            f"\n{len(ratios)} races: geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x."
        )
    print(f"Targets missed: {misses}.")
    return int(misses > 0)


sys.exit(main())
