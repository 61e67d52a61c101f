"""Where a project's files lie: under firmware/ as hls4ml writes them, or as CMS's repositories keep them."""

import re
from dataclasses import dataclass
from pathlib import Path

from blindmap import bundled
from blindmap.errors import InputError
from blindmap.labels import listing
from blindmap.settings import ProjectSettings
from blindmap.toolchain import csim

MAX_DEPTH = 3


@dataclass(frozen=True)
class ProjectLayout:
    folder: Path
    network: Path
    """The file that defines the network's function."""
    wrapper: Path | None

    @classmethod
    def find(cls, folder: Path, settings: ProjectSettings) -> "ProjectLayout":
        found = find_projects(folder)
        if len(found) > 1:
            names = listing(str(each.relative_to(folder)) for each in found)
            raise InputError(f"{folder} holds several hls4ml projects: {names}. Name one of them.")
        (folder,) = (each.resolve() for each in found)
        (firmware,) = _nearest_firmware(folder)
        networks = _mentioning([firmware], r'^\s*#\s*include\s*"parameters\.h"')
        if settings.top:
            networks = [file for file in networks if _mentions(file, rf"\b{re.escape(settings.top)}\s*\(")]
        if len(networks) != 1:
            raise InputError(
                f"Which file in {firmware} holds the network? {len(networks)} of its .cpp files include "
                'parameters.h and fit. Name its function in blindmap.toml: top = "NAME".'
            )
        return cls(folder, networks[0], _wrapper(folder, firmware, settings))

    @property
    def include_folders(self) -> list[Path]:
        """The project's own come first. CMS's have no ap_types, and no base class for their wrappers."""
        firmware = self.network.parent
        return [firmware, self.folder, firmware / "ap_types", csim.ap_types(), bundled.folder("hls")]


def find_projects(folder: Path) -> list[Path]:
    """The folders of the hls4ml projects that lie nearest the top of `folder`: itself, if it is one."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    nearest = _nearest_firmware(folder)
    if not nearest:
        raise InputError(
            f"{folder} holds no hls4ml project: there is no parameters.h in it, or up to {MAX_DEPTH} folders "
            "below it. Name the folder that hls4ml or blindmap deploy wrote."
        )
    inner = {each for each in nearest if each.name in ("firmware", "NN") and each != folder}
    if len(nearest) == 1 and nearest[0].parent == folder:
        return [folder]
    return [each.parent if each in inner else each for each in nearest]


def _nearest_firmware(folder: Path) -> list[Path]:
    for depth in range(MAX_DEPTH + 1):
        headers = folder.glob("[!.]*/" * depth + "parameters.h")
        if found := sorted(header.parent for header in headers):
            return found
    return []


def _wrapper(folder: Path, firmware: Path, settings: ProjectSettings) -> Path | None:
    if settings.wrapper:
        if not (folder / settings.wrapper).is_file():
            raise InputError(f"There is no wrapper {folder / settings.wrapper}.")
        return folder / settings.wrapper
    found = (
        [] if settings.wrapper is False else _mentioning([folder, firmware], r"\bvoid\s+\S*prepare_input\b")
    )
    if len(found) > 1:
        raise InputError(
            f"{folder} has several wrappers: {listing(file.name for file in found)}. Name one in "
            'blindmap.toml: wrapper = "FILE".'
        )
    if settings.stated and not found:
        raise InputError(f"[stated] describes a wrapper, and none is in use in {folder}. Leave it out.")
    return found[0] if found else None


def _mentioning(folders: list[Path], pattern: str) -> list[Path]:
    files = {
        file for folder in folders for suffix in ("cpp", "cc") for file in folder.glob(f"[!.]*.{suffix}")
    }
    return sorted(file for file in files if _mentions(file, pattern))


def _mentions(file: Path, pattern: str) -> bool:
    return bool(re.search(pattern, file.read_text(encoding="utf-8-sig", errors="replace"), re.MULTILINE))
