"""firmware/folded.sv, from the definitions in `records`. Run as a program, this writes that file."""

from dataclasses import Field, fields

from blindmap import bundled
from blindmap.files import write_text
from blindmap.firmware.folded import records
from blindmap.firmware.templating import render


def package_text() -> str:
    return render(
        __package__,
        "folded.sv.j2",
        magic=int.from_bytes(records.IMAGE_MAGIC, "little"),
        version=records.IMAGE_VERSION,
        constants=[(name, getattr(records, name), note) for name, note in records.CONSTANTS.items()],
        enums=[(n, records.enum_width(n), [m.name for m in members]) for n, members in records.ENUMS.items()],
        structs=[(name, kind.__doc__, map(_member, fields(kind))) for kind, name in records.RECORDS.items()],
    )


def _member(entry: Field) -> str:
    said = entry.metadata
    if entry.type in records.RECORDS or "enum" in said:
        kind = said.get("enum") or records.RECORDS[entry.type]  # type: ignore[index]
    else:
        kind = "logic" if said["width"] == 1 else f"logic [{said['width'] - 1}:0]"
    return f"{kind} {entry.name};" + (f"  // {said['note']}" if said.get("note") else "")


if __name__ == "__main__":
    write_text(bundled.folder("firmware") / "folded.sv", package_text())
