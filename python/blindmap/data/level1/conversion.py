"""What `blindmap events` does."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from blindmap.data.level1 import Level1Events, read_level1
from blindmap.data.level1.menu import read_menu
from blindmap.data.level1.open_data import OpenData
from blindmap.data.level1.open_tables import is_open_data, source_files
from blindmap.data.level1.stored import write_batches
from blindmap.errors import InputError


def convert_events(source: Path, menu_names: Path | None, out: Path) -> dict[str, Any]:
    """Returns what was written. The open data pass a batch at a time, and so may have any length."""
    if out.resolve() in map(Path.resolve, source_files(source)):
        raise InputError(f"--out would replace {out}, which is being read. Choose another name.")
    batches: Iterable[tuple[str, Level1Events]]
    if is_open_data(source):
        data, menu = OpenData(source), read_menu(menu_names) if menu_names else {}
        classes = {data.name: data.decisions}
        batches = ((data.name, data.events(rows).named(menu)) for rows in data.batches("Reading"))
    else:
        classes = read_level1(source, menu_names)
        batches = classes.items()
    first, ever_set = next(iter(classes.values())), set[str]()
    if menu_names and not first.has_bits:
        raise InputError(f"{source} has no recorded trigger bits for --menu-names to name.")

    def noted() -> Iterator[tuple[str, Level1Events]]:
        for name, events in batches:
            ever_set.update(bit for bit, fired in events.bits.items() if fired.any())
            yield name, events

    bits = list(dict.fromkeys(name for each in classes.values() for name in each.bits))
    write_batches(noted(), bits, out, class_column=list(classes) != [source.stem])
    sizes = {name: len(each) for name, each in classes.items()}
    bits = [name for name in bits if name in ever_set]
    return {"origin": first.origin, "events": sum(sizes.values()), "classes": sizes, "bits": bits}
