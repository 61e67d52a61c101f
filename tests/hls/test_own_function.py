"""A model converts to the function of its own call, or is refused with the cause."""

import inspect

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hls4ml.model.optimizer.passes import move_scales
from onnx import helper, numpy_helper
from qonnx.custom_op.registry import getCustomOp
from sklearn.tree import DecisionTreeRegressor

import blindmap
from blindmap import InputError, cli
from blindmap.hls import corrections, keras_attributes, nonlinear, onnx_attributes, spatial
from blindmap.hls.keras_attributes import LAYERS, OPERATIONS, QUANTIZERS, family, not_understood
from blindmap.networks.frameworks import keras, qkeras
from blindmap.networks.hgq_support import load_hgq
from blindmap.networks.qonnx_network import QUANTIZERS as QONNX_QUANTIZERS
from blindmap.quiet import quietly
from fuzz.schemas import classes, signature
from fuzz.torch_layers import quantizer
from support.networks import fixed

layers, RNG = keras.layers, np.random.default_rng(0)


def events(*shape):
    return np.random.default_rng(shape).normal(size=(64, *shape)).astype(np.float32)


def keras_model(forward, *shape, quantized=True, dtype=None):
    keras.utils.set_random_seed(0)
    port = keras.Input(shape, dtype=dtype)
    return keras.Model(port, forward(qkeras.QActivation(fixed(8, 2))(port) if quantized else port))


def assert_equals_own_call(model, x, stages=("emulator",), **options):
    design = blindmap.convert(model, write="hls" in stages, **options)
    with torch.no_grad():
        expected = np.asarray(model(torch.tensor(x) if isinstance(model, torch.nn.Module) else x))
    assert np.ptp(expected) and all(np.array_equal(design.predict(x, stage), expected) for stage in stages)


def onnx_file(path, node, shape, opset, **constants):
    port = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, *shape))
    weights = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph([node], "model", [port], [helper.make_empty_tensor_value_info("y")], weights)
    proto = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    onnx.save(onnx.shape_inference.infer_shapes(proto), path)
    return path


# The check, with readers that are broken on purpose


def convolved(x):
    weights = {"kernel_quantizer": fixed(4, 0), "bias_quantizer": fixed(4, 0)}
    y = qkeras.QConv1D(2, 2, name="broken", **weights)(layers.ReLU(name="before")(x))
    return layers.ReLU(name="after")(y)


@pytest.mark.parametrize(
    ("quantized", "options"),
    [(True, {}), (False, {}), (False, {"events": events(4, 2)}), (False, {"precision": "ap_fixed<5,3>"})],
)
def test_a_broken_reader_is_refused_at_its_layer(monkeypatch, quantized, options):
    model = keras_model(convolved, 4, 2, quantized=quantized)
    blindmap.convert(model, write=False, **options)
    monkeypatch.setattr(spatial, "dilated", lambda kernel, rates: kernel[::-1])
    with pytest.raises(InputError, match="Layer 'broken' does not convert to its own function"):
        blindmap.convert(model, write=False, **options)


def test_a_broken_reader_is_named_inside_a_nested_model_and_by_predict(monkeypatch, tmp_path, capsys):
    keras_model(keras_model(convolved, 4, 2, quantized=False), 4, 2).save(tmp_path / "m.keras")
    np.save(tmp_path / "x.npy", events(4, 2))
    monkeypatch.setattr(spatial, "dilated", lambda kernel, rates: kernel[::-1])
    files = [str(tmp_path / name) for name in ("m.keras", "x.npy", "y.npy")]
    assert cli.run(["predict", *files[:2], "--out", files[2]]) == 2
    assert "Layer 'broken'" in capsys.readouterr().err and not (tmp_path / "y.npy").exists()


def test_a_fault_that_only_large_values_show_is_found_by_the_made_events(monkeypatch):
    monkeypatch.setattr(nonlinear, "clip", lambda net, x, low, high: x)
    model = keras_model(layers.ReLU(max_value=3.5, name="capped"), 4)
    with pytest.raises(InputError, match="Layer 'capped'"):
        blindmap.convert(model, events=events(4) / 10, write=False)


def test_a_broken_onnx_reader_is_refused_at_its_layer(monkeypatch):
    module = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.LeakyReLU(0.1), torch.nn.Linear(3, 1))
    monkeypatch.setattr(nonlinear, "leaky", lambda net, x, slope: net.relu(x))
    with pytest.raises(InputError, match="Layer '1:LeakyRelu'"):
        blindmap.convert(module, write=False)


def test_a_fault_in_hls4mls_own_passes_is_avoided_and_would_be_found(monkeypatch):
    model = keras_model(layers.LeakyReLU(0.0, name="leaky"), 3)
    assert_equals_own_call(model, events(3), ("emulator", "hls"))
    spared = type("Spared", (), {"ScaleDownAdd": move_scales.ScaleDownAdd})
    spared.BiasDownAdd = move_scales.ScaleDownConv
    monkeypatch.setattr(corrections, "move_scales", spared)
    with pytest.raises(InputError, match=r"Layer 'leaky.*hls4ml builds it wrongly"):
        blindmap.convert(model, write=False)


def test_a_model_whose_call_is_not_its_layers_is_refused():
    class Doubled(keras.Sequential):
        def call(self, x, training=None):
            return 2 * super().call(x)

    with pytest.raises(InputError, match="not that of its layers"):
        blindmap.convert(Doubled([keras.Input((3,)), layers.Dense(2)]), write=False)


# The lists of attributes


def subclasses(base):
    return {each for kind in base.__subclasses__() for each in (kind, *subclasses(kind))}


def test_every_setting_of_a_supported_keras_class_is_listed():
    """Each is understood, or has its own refusal. So a new one fails here."""
    kinds = [(kind, QUANTIZERS[name]) for name in QUANTIZERS for kind in [getattr(qkeras, name)]]
    for library in (layers, qkeras, load_hgq().layers):
        own = classes(library, keras.Layer).values()
        kinds += [(kind, LAYERS[name]) for kind in own if (name := family(kind.__new__(kind))) in LAYERS]
    operations = [kind for kind in subclasses(keras.Operation) if not issubclass(kind, keras.Layer)]
    kinds += [(kind, OPERATIONS[kind.__name__]) for kind in operations if kind.__name__ in OPERATIONS]
    needed = dict.fromkeys(("units", "filters", "kernel_size", "pool_size", "num_heads", "key_dim", "n"), 2)
    unlisted, configured = {}, 0
    for kind, understood in kinds:
        part, names = kind.__new__(kind), set(signature(kind)) - {"self"}
        required = {name for name in names if signature(kind)[name] is inspect.Parameter.empty}
        if required <= needed.keys() and kind.__name__ != "Quantizer":
            with quietly():
                part = kind(**{name: needed[name] for name in required})
                names |= set(part.get_config())
            configured += 1
        if left := set(not_understood(part, names, understood)) - set(keras_attributes.REFUSED):
            unlisted[f"{kind.__module__}.{kind.__name__}"] = left
    assert not unlisted and configured > 100


def test_every_attribute_of_a_supported_onnx_operator_is_listed():
    known = {name: set() for name in onnx_attributes.READ}
    for schema in onnx.defs.get_all_schemas_with_history():
        # Before opset 7, broadcasting and testing were attributes. onnxruntime does not run those.
        if schema.name in known and not schema.domain:
            at_7 = onnx.defs.get_schema(schema.name, max(schema.since_version, 7))
            known[schema.name] |= set(at_7.attributes)
    for name in QONNX_QUANTIZERS:
        node = helper.make_node(name, ["x"], ["y"], domain="qonnx.custom_op.general")
        known[name] |= set(getCustomOp(node).get_nodeattr_types())
    listed = {
        name: {*words.split(), *onnx_attributes.REFUSED} for name, words in onnx_attributes.READ.items()
    }
    assert {name: known[name] - listed[name] for name in known if known[name] - listed[name]} == {}
    assert known["MaxPool"] >= {"dilations", "ceil_mode"}


def test_a_setting_that_is_not_listed_is_refused_unless_it_is_at_its_default(monkeypatch):
    monkeypatch.setitem(LAYERS, "ELU", "")
    blindmap.convert(keras_model(layers.ELU(), 3), write=False)
    with pytest.raises(InputError, match=r"Layer 'it' has alpha=0.5.*Leave it at 1.0"):
        blindmap.convert(keras_model(layers.ELU(0.5, name="it"), 3), write=False)
    monkeypatch.setitem(onnx_attributes.READ, "Gemm", "")
    assert onnx_attributes.fault("Gemm", 13, {"alpha": 1.0}) is None
    assert "alpha=2.0" in onnx_attributes.fault("Gemm", 13, {"alpha": 2.0})


# What converts


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: keras.activations.relu(x, max_value=1.0),
        lambda x: keras.activations.relu(x, negative_slope=0.25, max_value=1.5),
        lambda x: keras.ops.pad(x, ((0, 0), (1, 2)), constant_values=1.0),
        lambda x: keras.ops.pad(x, ((0, 0), (1, 2)), "reflect"),
        lambda x: layers.Activation(keras.ops.relu)(x),
        lambda x: layers.Activation(layers.LeakyReLU(0.5))(x),
        lambda x: layers.ReLU()(layers.Masking()(x)),
    ],
)
def test_caps_and_padding_are_exact(forward):
    assert_equals_own_call(keras_model(forward, 4), events(4))


@pytest.mark.parametrize(
    "part",
    [
        lambda: torch.nn.ConstantPad1d(1, 1.0),
        lambda: torch.nn.ConstantPad1d((0, 2), -2.5),
        lambda: quantizer(bit_width=4, float_to_int_impl_type="ROUND_TO_ZERO"),
    ],
)
def test_a_constant_pad_and_rounding_towards_zero_are_exact(part):
    module = torch.nn.Sequential(quantizer(), part()).eval()
    assert_equals_own_call(module, events(2, 4), ("emulator", "hls"), input_shape=(2, 4))


def test_a_softmax_of_hgq_that_is_not_stable_is_exact():
    hgq = load_hgq().layers
    model = keras_model(lambda x: hgq.QSoftmax(stable=False)(hgq.QDense(3)(x)), 4, quantized=False)
    model(events(4), training=True)
    assert_equals_own_call(model, events(4))


def test_an_attention_mask_is_whatever_is_not_zero():
    x, mask = keras.Input((3, 2)), keras.Input((3, 3))
    model = keras.Model([x, mask], layers.MultiHeadAttention(1, 2)(x, x, attention_mask=mask))
    given = [events(3, 2), RNG.choice(np.float32([0, 0.25, -1, 7]), (64, 3, 3))]
    expected = np.asarray(model(given))
    got = blindmap.convert(model, events=given, write=False).predict(given)
    assert np.abs(got - expected).max() < 0.02 * expected.std()


def test_a_resize_of_opset_10_equals_onnxruntime(tmp_path):
    node = helper.make_node("Resize", ["x", "scales"], ["y"])
    path = onnx_file(tmp_path / "m.onnx", node, (1, 2, 3), 10, scales=np.float32([1, 1, 2, 2]))
    x = np.rint(events(1, 2, 3) * 8)[:1] / 8
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    assert np.array_equal(blindmap.convert(path, write=False).predict(x), expected)


def test_qkerass_hard_sigmoid_opens_from_a_file(tmp_path):
    model = keras_model(qkeras.QActivation("hard_sigmoid"), 3)
    model.save(tmp_path / "m.keras")
    assert np.array_equal(blindmap.convert(tmp_path / "m.keras").predict(events(3)), model(events(3)))


# What is refused


def relu(x):
    return keras.ops.clip(x, 0, 1)


class quantized_bits(qkeras.quantized_bits):
    def __call__(self, x):
        return 2 * super().__call__(x)


@pytest.mark.parametrize(
    ("forward", "said"),
    [
        (lambda x: keras.activations.relu(x, threshold=0.5), "ReLU that jumps at 0.5"),
        (lambda x: layers.Activation(relu)(x), "applies relu, which is your own"),
        (lambda x: qkeras.QActivation(quantized_bits(4))(x), "applies quantized_bits, which is your own"),
        (lambda x: layers.GlobalAveragePooling1D()(layers.Masking()(x)), "implicit masks"),
        (lambda x: layers.Add()([layers.Masking()(x), x + 1]), "implicit masks"),
        (lambda x: layers.GRU(2)(layers.Embedding(4, 2, mask_zero=True)(x[..., 0])), "implicit masks"),
        (lambda x: layers.Dense(2, dtype="mixed_float16")(x), "computes in float16"),
        (lambda x: keras.ops.max(x, 1, initial=0.5), "an initial value"),
        (lambda x: keras.ops.roll(x, 1, axis=0), "across events"),
        (lambda x: load_hgq().layers.QLinformerAttention(1, 2, 2)(x, x), "is a QLinformerAttention"),
    ],
)
def test_a_keras_refusal_names_the_cause(forward, said):
    with quietly():
        model = keras_model(forward, 3, 4)
    with pytest.raises(InputError, match=said):
        blindmap.convert(model, write=False)


@pytest.mark.parametrize(
    ("part", "said"),
    [
        (lambda: torch.nn.Upsample(scale_factor=(2, 1), mode="bilinear"), "interpolates"),
        (lambda: torch.nn.MaxPool2d(2, 2, dilation=2), "dilates a pool"),
        (lambda: torch.nn.AvgPool2d(2, divisor_override=1), "export differs.*first at '1'"),
        (lambda: quantizer(bit_width=4, float_to_int_impl_type="DPU"), "a rounding, DPU"),
    ],
)
def test_a_torch_refusal_names_the_cause(part, said):
    with pytest.raises(InputError, match=said):
        blindmap.convert(torch.nn.Sequential(quantizer(), part()), input_shape=(1, 7, 7), write=False)


def test_ids_that_an_embedding_lacks_are_refused():
    model = keras_model(layers.Embedding(4, 2), 3, quantized=False, dtype="int32")
    with pytest.raises(InputError, match="is given -1, and takes 0 to 3"):
        blindmap.convert(model, events=RNG.integers(-1, 4, (50, 3)), write=False)


# Tables follow their function over a wide range, and events come as users hold them


def float_model(*stack, size=8):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((size,)), layers.Dense(8), *stack, layers.Dense(2)])


def worst_error(model, x, **options):
    expected = np.asarray(model(x))
    return (
        np.abs(blindmap.convert(model, write=False, **options).predict(x) - expected).max() / expected.std()
    )


@pytest.mark.parametrize("precision", [None, "ap_fixed<24,12>"])
@pytest.mark.parametrize("kind", ["elu", "gelu", "softplus", "softsign", "norm"])
def test_a_table_is_close_without_events_however_wide_its_input(kind, precision):
    layer = layers.LayerNormalization() if kind == "norm" else layers.Activation(kind)
    assert worst_error(float_model(layer), events(8), precision=precision) < (0.003 if precision else 0.04)


def test_the_square_of_a_wide_types_least_value_does_not_wrap():
    assert (
        worst_error(float_model(layers.LayerNormalization()), events(8), precision="ap_fixed<32,16>") < 0.003
    )


def test_an_exponential_takes_its_range_from_events_or_a_precision():
    model, x = float_model(layers.Dense(4, "exponential", name="steep")), events(8) / 2
    assert max(worst_error(model, x, events=x), worst_error(model, x, precision="ap_fixed<18,6>")) < 0.02
    with pytest.raises(InputError, match=r"'steep' applies exponential.*with events"):
        blindmap.convert(model, write=False)


@pytest.mark.parametrize("slope", [0.5, 0.25, 2**-5])
def test_a_leaky_quantized_relu_is_exact_after_a_wide_sum(slope):
    weights = {"kernel_quantizer": fixed(8, 1), "bias_quantizer": fixed(8, 1)}
    leaky = qkeras.QActivation(qkeras.quantized_relu(6, 2, negative_slope=slope))
    model = keras_model(lambda x: leaky(qkeras.QDense(6, **weights)(x)), 5)
    assert_equals_own_call(model, 3 * events(5), ("emulator", "hls"))


def test_inputs_are_found_by_name_and_may_be_one_number_an_event():
    ports = {"tracks": keras.Input((3,), name="tracks"), "met": keras.Input((), name="met")}
    joined = layers.Concatenate()([ports["tracks"], layers.Reshape((1,))(ports["met"])])
    model, x = keras.Model(ports, layers.Dense(2)(joined)), {"tracks": events(3), "met": events()}
    assert max(worst_error(model, x, events=given) for given in (x, [x["met"], x["tracks"]])) < 0.02
    with pytest.raises(InputError, match="inputs are met, tracks, and the events have tracks"):
        blindmap.convert(model, events={"tracks": events(3)})


@pytest.mark.parametrize("is_tree", [False, True])
def test_events_off_the_grid_that_a_port_was_derived_for_are_named(is_tree, caplog):
    x = 3 * events(8)
    model = DecisionTreeRegressor(max_depth=3).fit(x, x[:, 0]) if is_tree else float_model()
    design = blindmap.convert(model, events=np.rint(x), write=False)
    for given, is_said in ((np.rint(x), False), (x / 2, True)):
        design.predict(given)
        assert ("between the steps" in caplog.text) == is_said


class Viewed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(6, 2)

    def forward(self, x):
        return self.dense(x.softmax(-1).view(x.size(0), -1))


@pytest.mark.parametrize(("opset", "batch"), [(9, None), (11, None), (13, 8)])
def test_an_old_opset_or_a_fixed_batch_converts(tmp_path, opset, batch):
    model, x, file = Viewed().eval(), events(2, 3), tmp_path / "m.onnx"
    axes = None if batch else {"x": {0: "events"}}
    options = {"opset_version": opset, "input_names": ["x"], "dynamic_axes": axes, "dynamo": False}
    with quietly():
        torch.onnx.export(model, torch.tensor(x[: batch or 1]), file, **options)
    expected = model(torch.tensor(x)).detach().numpy()
    assert np.allclose(blindmap.convert(file, events=x, write=False).predict(x), expected, 0, 0.002)


class SelfAttention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = torch.nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, x):
        return self.attention(x, x, x, need_weights=False)[0]


def test_torchs_fused_attention_converts():
    model, x = SelfAttention().eval(), events(3, 4)
    got = blindmap.convert(model, input_shape=(3, 4), write=False).predict(x)
    assert np.allclose(got, model(torch.tensor(x)).detach().numpy(), 0, 0.01)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 4)])
def test_circular_padding_converts(shape):
    model = torch.nn.Sequential(quantizer(), torch.nn.CircularPad2d((1, 2, 1, 0))).eval()
    assert_equals_own_call(model, events(*shape), input_shape=shape)


def test_the_error_of_hls4mls_softmax_counts_in_the_search_for_a_precision():
    model, x = float_model(layers.Softmax(), layers.Softmax()), events(8)
    assert blindmap.convert(model, events=x, write=False).precision.error <= 0.003
