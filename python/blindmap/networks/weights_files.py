"""Where a saved model's weights lie, found without loading a framework."""

from pathlib import Path


def weights_beside(description: Path) -> list[Path]:
    """Where Keras 2's .json may have its weights. The first that exists counts."""
    endings = "_weights.h5", ".weights.h5", ".h5", "_weights.hdf5", ".hdf5"
    return [description.with_name(description.stem + ending) for ending in endings]
