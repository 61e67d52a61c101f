"""Keras and QKeras, loaded without TensorFlow's start-up messages. Import them from here."""

import logging
import os
import sys

from blindmap.errors import MissingToolError
from blindmap.quiet import natively_quiet

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

with natively_quiet():
    import keras

    # Keras 3.16 moved names that HGQ2 uses.
    for moved in (keras.backend.standardize_dtype, keras.backend.epsilon, keras.ops.convert_to_tensor):
        vars(sys.modules["keras.src.backend"]).setdefault(moved.__name__, moved)
    import qkeras

    # The first operation is what probes for accelerators, and complains.
    keras.ops.ones(1)

if not hasattr(qkeras, "quantizer_registry"):
    raise MissingToolError(
        "The `qkeras` package has been overwritten, as installing hgq2 does. Restore it, and HGQ2 will still "
        "work: pip install --force-reinstall --no-deps qkeras-v3"
    )

logging.getLogger("tensorflow").setLevel(logging.ERROR)

__all__ = ["keras", "qkeras"]
