"""Draw networks until the time or the count is up, and shrink the first that fails. `make fuzz` runs it."""

import argparse
import sys
import time
from collections import Counter
from itertools import count

from fuzz.networks import FRAMEWORKS, draw, fault, outcome, shrink


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--networks", type=int, default=10**9)
    parser.add_argument("--hls-every", type=int, default=1, help="compile the C++ of one network in so many")
    parser.add_argument("--rtl-every", type=int, default=1, help="simulate the RTL of one network in so many")
    parser.add_argument("--keep-going", action="store_true", help="list the failures, and shrink none")
    parser.add_argument("--only", action="append", choices=FRAMEWORKS, help="draw from these alone")
    parser.add_argument("--show-refusals", action="store_true")
    options = parser.parse_args()
    end, counts = time.monotonic() + 60 * options.minutes, Counter()
    every = {"emulator": 1, "hls": options.hls_every, "rtl": options.rtl_every}
    for seed in count(options.first):
        case = draw(seed, options.only or tuple(FRAMEWORKS))
        stages = [stage for stage in every if seed % every[stage] == 0]
        if (found := outcome(case, stages)).is_unbuilt:
            continue
        counts.update(["models", *(["failed"] if found.fault else ["refused"] if found.refusal else stages)])
        if found.fault and not options.keep_going:
            case = shrink(case, lambda each, stages=stages: fault(each, stages))
        if found.fault or (found.refusal and options.show_refusals):
            said = f"FAILED {found.fault}" if found.fault else f"refused: {found.refusal}"
            sys.stdout.write(f"Seed {seed}: {said}\n  {case}\n")
        if (
            (found.fault and not options.keep_going)
            or time.monotonic() > end
            or counts["models"] == options.networks
        ):
            break
        if counts["models"] % 50 == 0:
            sys.stdout.write(f"Up to seed {seed}: {dict(counts)}\n")
    passed = {stage: counts[stage] for stage in every}
    sys.stdout.write(
        f"Of {counts['models']:,} models, {counts['failed']:,} failed and {counts['refused']:,} were "
        f"refused. Right, by stage: {passed}\n"
    )
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
