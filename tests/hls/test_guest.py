"""hls4ml is the user's too: we leave it as we found it, and know which of its private names we use."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import hls4ml
import numpy as np
import pytest
from hls4ml.model import layers
from hls4ml.model.optimizer import optimizer
from hls4ml.model.optimizer.passes import stamp

import blindmap
from blindmap import hls4ml_private
from blindmap.errors import MissingToolError
from blindmap.hls4ml_private import BITS_RULE, KERAS_HANDLERS, private
from blindmap.networks.frameworks import keras

PACKAGE = Path(blindmap.__file__).parent


def depthwise():
    keras.utils.set_random_seed(0)
    given = keras.Input((4, 4, 2), name="x")
    return keras.Model(given, keras.layers.DepthwiseConv2D(2, name="depthwise")(given), name="model")


def stock_project(folder):
    """By the bit-exact flow, whose rule for this layer we replace."""
    first = {"name": "x", "class_name": "InputLayer", "input_shape": [4, 4, 2]}
    kernel, bias = np.ones((2, 2, 2, 1)), np.zeros(2)
    sizes = {"in_height": 4, "in_width": 4, "out_height": 3, "out_width": 3, "n_chan": 2, "n_filt": 2}
    window = {"filt_height": 2, "filt_width": 2, "stride_height": 1, "stride_width": 1, "depth_multiplier": 1}
    second = {"name": "d", "class_name": "DepthwiseConv2D", "data_format": "channels_last"} | sizes | window
    second |= {f"pad_{side}": 0 for side in ("top", "bottom", "left", "right")}
    second |= {"depthwise_data": kernel, "bias_data": bias}
    config = hls4ml.utils.config.create_config(str(folder), backend="Vitis")
    options = {"Precision": "fixed<8,3>", "ReuseFactor": 1, "BitExact": True}
    config |= {"HLSConfig": {"Model": options}, "Stamp": "same"}
    hls4ml.model.ModelGraph.from_layer_list(config, [first | {"trusted": True}, second]).write()
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def registries():
    rules = private(BITS_RULE)
    return rules, *map(
        dict, (rules.registry, layers.layer_map, optimizer.optimizer_map, private(KERAS_HANDLERS))
    )


def test_a_stock_conversion_writes_the_same_bytes_before_and_after_ours(tmp_path, monkeypatch):
    from blindmap.hls.corrections import corrected

    # hls4ml draws a new stamp for each write.
    monkeypatch.setattr(stamp, "uuid", SimpleNamespace(uuid4=lambda: "same"))
    state, before = registries(), stock_project(tmp_path)
    blindmap.convert(depthwise(), write=False)
    assert stock_project(tmp_path) == before
    assert registries() == state and "Quantizer" not in layers.layer_map
    assert not any("blindmap" in repr(entry) for each in state[1:] for entry in each.items())
    with corrected():
        assert stock_project(tmp_path) != before


def test_a_failed_conversion_leaves_hls4ml_alone():
    from blindmap.hls.corrections import corrected

    state = registries()
    with pytest.raises(KeyError), corrected():
        raise KeyError
    assert registries() == state


@pytest.mark.parametrize("name", hls4ml_private.OBJECTS)
def test_hls4ml_still_has_the_private_object(name):
    assert private(name)
    with pytest.raises(MissingToolError, match="This hls4ml has no"):
        private(f"{name}_moved")


@pytest.mark.parametrize(("name", "module"), hls4ml_private.LAYER_ATTRIBUTES.items())
def test_hls4ml_still_knows_the_private_attribute(name, module):
    source = inspect.getsource(import_module(module))
    assert f"'{name}'" in source, f"{module} no longer uses {name}: update blindmap/hls4ml_private.py"


def test_no_other_module_uses_a_private_name():
    known = {name.replace(":", ".").split(".")[-1] for name in hls4ml_private.OBJECTS} - {"registry"}
    known |= hls4ml_private.LAYER_ATTRIBUTES.keys()
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "hls4ml_private.py"}:
        text = file.read_text()
        assert not known & set(re.findall(r"\w+", text)), file
        for node in ast.walk(ast.parse(text)) if "hls4ml" in text else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f".{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                assert not any(".hls4ml." in name and "._" in name for name in names), file
