"""Simulated events in both layouts of CMS's open Level-1 data, as its dataset card and scripts give them."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# Each collection's folder, its branches with their limits, and its most objects.
COLLECTIONS = {
    "mu": ("muons", {"muonIEt": (1, 511), "muonIEtaAtVtx": (-225, 225), "muonIPhiAtVtx": (0, 575)}, 8),
    "eg": ("egammas", {"egIEt": (1, 511), "egIEta": (-68, 68), "egIPhi": (0, 143)}, 12),
    "tau": ("taus", {"tauIEt": (1, 511), "tauIEta": (-48, 48), "tauIPhi": (0, 143)}, 12),
    "jet": ("jets", {"jetIEt": (1, 2047), "jetIEta": (-114, 114), "jetIPhi": (0, 143)}, 12),
}
SUMS = {"ET": ["Et"], "HT": ["Et"], **{name: ["Et", "phi"] for name in ("MET", "MHT", "FET", "FHT")}}


def simulate(events, seeds, seed=0, hardness=30, seed_share=0.1):
    """An awkward array for each folder of the record, in which everything is a list."""
    rng, folders = np.random.default_rng(seed), {}

    def values(name, limits, count):
        drawn = rng.exponential(hardness, count) if name.endswith("Et") else rng.integers(*limits, count)
        return drawn.clip(*limits).astype(np.int16)

    def one_each(columns):
        return ak.Array({name: ak.unflatten(each, np.ones(events, int)) for name, each in columns.items()})

    for folder, branches, most in COLLECTIONS.values():
        counts = rng.binomial(most, 0.1 if folder == "muons" else 0.5, events)
        counts[:2] = (0, most)[:events]
        decoys = {"muonIEta": (-225, 225), "muonIPhi": (0, 575)} if folder == "muons" else {}
        lists = {name: values(name, limits, counts.sum()) for name, limits in (decoys | branches).items()}
        folders[folder] = ak.Array({name: ak.unflatten(each, counts) for name, each in lists.items()})
    for folder, names in SUMS.items():
        folders[folder] = one_each({x: values(x, (0, 4095 if x == "Et" else 143), events) for x in names})
    fired = {name: rng.random(events, np.float32) < seed_share for name in seeds}
    folders["seeds"] = one_each(fired | {"L1bit": np.any(list(fired.values()), axis=0)})
    info = {
        "event": np.arange(events, dtype=np.uint64) + 1000 * seed,
        "bx": rng.integers(1, 3565, events, np.uint32),
    }
    folders["event_info"] = one_each(info | {"nPV_True": rng.uniform(40, 64, events).astype(np.float32)})
    return folders


def _write(table, folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in zip(names, np.array_split(np.arange(len(table)), len(names)), strict=True):
        pq.write_table(table.slice(rows[0], len(rows)), folder / name, compression="snappy")
    return [folder / name for name in names]


def write_record(folders, split):
    """The jets are cut into other files than the rest, as the record's limit on a file's size does."""
    for name, array in folders.items():
        _write(
            ak.to_arrow_table(array), split / name, [f"{n:05d}.parquet" for n in range(1 + (name == "jets"))]
        )
    return split


def mirror_tables(folders, dataset):
    def plain(name):
        return {field: ak.to_numpy(ak.flatten(folders[name][field])) for field in folders[name].fields}

    objects = {name: array for name, array in folders.items() if name not in ("seeds", "event_info")}
    lists = ak.Array(
        {f"{name}_{field}": array[field] for name, array in objects.items() for field in array.fields}
    )
    table, info, seeds = ak.to_arrow_table(lists, extensionarray=False), plain("event_info"), plain("seeds")
    named = {"dataset": pa.repeat(dataset, len(table))}
    for name, column in (info | {"L1bit": seeds["L1bit"]} | named).items():
        table = table.append_column(name, pa.array(column))
    return table, pa.table(seeds | {"event": info["event"]} | named)


def write_mirror(folders, folder, shards=1, seed_shards=1):
    table, seeds = mirror_tables(folders, folder.name)

    def names(count):
        return [f"test-{n:05d}-of-{count:05d}.parquet" for n in range(count)]

    _write(seeds, folder / "seeds", names(seed_shards))
    return _write(table, folder, names(shards))
