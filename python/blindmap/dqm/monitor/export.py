"""Each member as a load image for the folded engine, with what the host needs to feed it."""

from pathlib import Path

import numpy as np

from blindmap.dqm.member import Member
from blindmap.dqm.monitor.results import Document
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.dqm.patches import NO_CHANNEL
from blindmap.dqm.zscores import ResidualStatistics
from blindmap.errors import InputError
from blindmap.files import Outputs, atomic_folder, write_json
from blindmap.firmware import folded

EXPORT_FORMAT = 1


def export_images(store: MonitorStore, out: Path, window: int, gap: float) -> Document:
    state = store.current()
    ensemble = store.ensemble(state)
    ensemble.require_members("The folded engine")
    if ensemble.scale:
        raise InputError("The folded engine takes counts, and this store watches signed values.")
    store.require_outside(out)
    if (listed := Outputs(out).listed()) and "members.json" not in listed:
        raise InputError(f"{out} holds another command's results. Choose another --out.")
    members = []
    with atomic_folder(out) as folder:
        each = zip(state.member_pairs, ensemble.members, ensemble.statistics, strict=True)
        for place, (pair, member, statistics) in enumerate(each, start=1):
            image, host = (f"member{place}-{member.scaling}.{suffix}" for suffix in ("bin", "npz"))
            folded.write_image(
                folder / image, member.graph, engine_statistics(member, statistics, window, gap)
            )
            pixels, positions = (port.format for port in member.graph.inputs)
            np.savez(
                folder / host,
                channel_of_pixel=member.patches.channels,
                position_codes=np.rint(member.positions / positions.step).astype(np.int32),
                coordinates=member.detector.coordinates,
            )
            members.append(
                {
                    "image": image,
                    "host": host,
                    "run": pair.run.name,
                    "scaling": member.scaling,
                    "codes_per_unit": member.gain / pixels.step,
                    "code_range": [pixels.min_code, pixels.max_code],
                }
            )
        document = {
            "format": EXPORT_FORMAT,
            "state": state.id,
            "statistics_from": state.run.name,
            "window": window,
            "gap": gap,
            "members": members,
        }
        write_json(folder / "members.json", document)
    return document


def engine_statistics(
    member: Member, statistics: ResidualStatistics, window: int, gap: float
) -> folded.Statistics:
    mean, spread = member.patches.cut(member.gain * np.stack([statistics.mean, statistics.spread]))
    return folded.quantize_statistics(
        member.graph, mean, spread, member.patches.channels != NO_CHANNEL, window, gap
    )
