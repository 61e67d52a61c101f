"""Arrow columns as labels."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from blindmap.labels import Labels


def to_labels(chunks: Iterable[pa.Array]) -> Labels:
    """Chunk by chunk, so that the column never exists as strings."""
    position: dict[object, int] = {}
    codes = [np.empty(0, np.uint8)]
    for chunk in chunks:
        encoded = chunk.dictionary_encode()
        values = [*encoded.dictionary.to_pylist(), None]
        indices = encoded.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy()
        recode = np.zeros(len(values), np.int64)
        # A dictionary may list values that no row has.
        for used in np.flatnonzero(np.bincount(indices)):
            recode[used] = position.setdefault("" if values[used] is None else values[used], len(position))
        codes.append(recode.astype(np.min_scalar_type(len(position)))[indices])
    return Labels.from_codes(np.concatenate(codes), list(position))
