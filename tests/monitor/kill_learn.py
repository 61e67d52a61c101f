"""Runs `dqm learn` on copies of a store, and kills each before another of its changes to the disk.

Training is replaced by the members of a donor store, and each attempt is forked, so that one costs little.
"""

import functools
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from blindmap.dqm.monitor import learning
from blindmap.dqm.monitor.learning import GivenRun, learn
from blindmap.dqm.monitor.options import LearnOptions
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.readers import open_run


def once(work):
    done = []

    @functools.wraps(work)
    def remembered(*arguments):
        done[:] = done or [work(*arguments)]
        return done[0]

    return remembered


def die_at(step, folder):
    changes = itertools.count()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changing = writes or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "shutil.rmtree")
        if changing and str(arguments[0]).startswith(str(folder)) and next(changes) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


donor, start, run, out = map(Path, sys.argv[1:5])
ensemble = MonitorStore(donor).ensemble(MonitorStore(donor).current())
pair = {member.scaling: member for member in ensemble.members}
with open_run(run, ensemble.layout) as recording:
    given = [GivenRun.of(recording)]
    # Work that writes nothing, and that every fork would otherwise repeat.
    learning.FittedRule.of = once(learning.FittedRule.of)
    for name in ("false_alarms", "rank_methods", "describe_accepted"):
        setattr(learning, name, once(getattr(learning, name)))
    warm = MonitorStore(shutil.copytree(start, out.with_name("warm")))
    learn(given, warm, lambda _, scaling: pair[scaling], LearnOptions(pairs=1))
    for step in itertools.count(step=int(sys.argv[5])):
        folder = shutil.copytree(start, out / f"{step:03}")
        if not (child := os.fork()):
            die_at(step, folder)
            learn(given, MonitorStore(folder), lambda _, scaling: pair[scaling], LearnOptions(pairs=1))
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
