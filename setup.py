"""Maps the top-level source folders into the package, which pyproject.toml cannot do beside discovery."""

from setuptools import find_packages, setup

BUNDLED = {f"blindmap.bundled.{name}": name for name in ("emulation", "firmware", "hls", "models", "tb")}
DATA = [
    "*.cpp",
    "*.pyi",
    "*.css",
    "*.h",
    "*.tcl",
    "*.xdc",
    "*.j2",
    "*.sv",
    "*.svh",
    "*.toml",
    "samples/*",
    "templates/*",
]

setup(
    packages=[*find_packages("python"), *BUNDLED],
    package_dir={"blindmap": "python/blindmap", **BUNDLED},
    package_data={"": DATA},
)
