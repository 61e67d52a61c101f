"""Draw networks until the time or the count is up, and shrink the first that fails. `make fuzz` runs it."""

import argparse
import sys
import time

from fuzz.networks import draw, fault, shrink


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--networks", type=int, default=10**9)
    parser.add_argument("--hls-every", type=int, default=1, help="compile the C++ of one network in so many")
    parser.add_argument("--rtl-every", type=int, default=1, help="simulate the RTL of one network in so many")
    parser.add_argument("--keep-going", action="store_true", help="list the failures, and shrink none")
    options = parser.parse_args()
    end, passed, failed = (
        time.monotonic() + 60 * options.minutes,
        dict.fromkeys(("emulator", "hls", "rtl"), 0),
        0,
    )
    for seed in range(options.first, options.first + options.networks):
        every = {"emulator": 1, "hls": options.hls_every, "rtl": options.rtl_every}
        case, stages = draw(seed), [stage for stage in every if seed % every[stage] == 0]
        if found := fault(case, stages):
            case = (
                case if options.keep_going else shrink(case, lambda each, stages=stages: fault(each, stages))
            )
            failed += 1
            sys.stdout.write(f"Seed {seed}: {found}\n  {case}\n")
        for stage in stages * (not found):
            passed[stage] += 1
        if (found and not options.keep_going) or time.monotonic() > end:
            break
        if seed % 50 == 49:
            sys.stdout.write(f"Up to seed {seed}: passed {passed}\n")
    sys.stdout.write(f"{failed} failed. Passed, by stage: {passed}\n")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
