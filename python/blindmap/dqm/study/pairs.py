"""Each run's pair of members, trained once and kept on disk, with the statistics of its own run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from blindmap.dqm.faults import live_channels
from blindmap.dqm.member import Member
from blindmap.dqm.monitor import learning
from blindmap.dqm.runs import Run
from blindmap.dqm.scaling import SCALINGS
from blindmap.dqm.study.cached_member import CachedMember
from blindmap.dqm.study.plan import StudyPlan
from blindmap.dqm.zscores import ResidualStatistics
from blindmap.files import Code, result_key
from blindmap.files.cache import is_whole_archive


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
        if not all(is_whole_archive(folder / name) for name in ("graph.npz", "member.npz")):
            shutil.rmtree(folder, ignore_errors=True)
            learning.train(training, scaling, plan.size, plan.seed).save(folder)
        member, held_out = CachedMember.load(folder), validation.counts
        first = ResidualStatistics.fit(member.residuals(held_out), live_channels(held_out))
        pair.append(StudyMember(member, first))
    return pair
