"""Each run's pair of members, trained once and kept on disk with the statistics of its own run."""

from dataclasses import dataclass
from pathlib import Path

from blindmap.dqm.faults import live_channels
from blindmap.dqm.member import Member
from blindmap.dqm.monitor import learning
from blindmap.dqm.runs import Run, open_archive, save_archive
from blindmap.dqm.scaling import SCALINGS
from blindmap.dqm.study.cached_member import CachedMember
from blindmap.dqm.study.plan import StudyPlan
from blindmap.dqm.zscores import ResidualStatistics
from blindmap.files import Code, result_key

PAIR_FORMAT = 1


@dataclass(frozen=True, eq=False)
class StudyMember:
    member: Member
    first_statistics: ResidualStatistics


def pair_key(run: Run, plan: StudyPlan) -> str:
    """A changed rule makes the trials run again, and never the training."""
    training = Code("blindmap.dqm.monitor.learning:train")
    around_it = Code(trained_pair, without=("blindmap.dqm.monitor",))
    return result_key(
        run.counts, run.detector.mask, learning.SIZES[plan.size], plan.seed, training, around_it
    )


def trained_pair(run: Run, plan: StudyPlan, cache: Path) -> list[StudyMember]:
    training, validation, _ = run.split(plan.seed)
    key, pair = pair_key(run, plan), []
    for scaling in SCALINGS:
        folder = cache / "members" / f"{key}-{scaling}"
        if not folder.exists():
            learning.train(training, scaling, plan.size, plan.seed).save(folder)
        member, path = CachedMember.load(folder), folder / "statistics.npz"
        if not path.exists():
            first = ResidualStatistics.fit(
                member.residuals(validation.counts), live_channels(validation.counts)
            )
            save_archive(path, {"format": PAIR_FORMAT}, run.detector, mean=first.mean, spread=first.spread)
        with open_archive(path, "a member's statistics", PAIR_FORMAT) as (_, _, arrays):
            pair.append(StudyMember(member, ResidualStatistics(arrays["mean"], arrays["spread"])))
    return pair
