import numpy as np
import onnx
import pytest
import torch
from brevitas import nn as qnn
from brevitas import quant
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import blindmap
from blindmap import InputError
from blindmap.sources.model import graph_of
from support.graphs import edge_events


def signed(bits=8, **options):
    return qnn.QuantIdentity(
        quant.Int8ActPerTensorFixedPoint, bit_width=bits, return_quant_tensor=True, **options
    )


def relu(bits=8):
    return qnn.QuantReLU(quant.Uint8ActPerTensorFixedPoint, bit_width=bits, return_quant_tensor=True)


def linear(inputs, outputs, bits=8, weights=quant.Int8WeightPerTensorFixedPoint):
    return qnn.QuantLinear(
        inputs, outputs, weight_quant=weights, weight_bit_width=bits, bias_quant=quant.Int16Bias
    )


def calibrated(model, inputs=4):
    model(torch.randn(200, inputs))
    return model


def assert_exact(design, stages=("hls", "emulator")):
    events = np.concatenate([edge_events(design.graph, 500), [[1e30, -np.inf, np.inf, -1e9]]])
    expected = design.predict(events, "quantized")
    assert len(np.unique(expected)) > 2
    for stage in stages:
        assert np.array_equal(design.predict(events, stage), expected), stage
    return events, expected


@settings(max_examples=2, phases=[Phase.generate])
@given(
    st.lists(st.tuples(st.integers(2, 6), *[st.integers(3, 8)] * 2, st.booleans()), min_size=2, max_size=3)
)
def test_random_networks_are_exact(layers):
    torch.manual_seed(0)
    modules, inputs = [signed()], 4
    for units, weight_bits, bits, narrow in layers:
        modules += [
            linear(inputs, units, weight_bits),
            signed(bits, narrow_range=True) if narrow else relu(bits),
        ]
        inputs = units
    assert_exact(blindmap.convert(calibrated(torch.nn.Sequential(*modules, linear(inputs, 3)))))


class Scored(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.events = signed()
        self.body = torch.nn.Sequential(linear(4, 3), relu(), linear(3, 4), signed(6))

    def forward(self, x):
        x = self.events(x)
        error = 0.5 - (self.body(x).value - x.value) * 0.25
        return (error**2).sum(dim=1)


def test_a_reconstruction_error_is_exact_in_every_stage_and_from_its_file(tmp_path):
    torch.manual_seed(1)
    model = calibrated(Scored())
    design = blindmap.convert(model)
    events, expected = assert_exact(design, ("hls", "emulator", "rtl"))
    assert expected.shape == (len(events), 1)
    assert model.training, "converting must leave the model in the mode it had"

    ours, theirs = design.trace(events, "quantized"), design.trace(events, "hls")
    assert list(ours) == ["events", "body.0", "body.1", "body.2", "body.3"]
    assert all(np.array_equal(values, theirs[name]) for name, values in ours.items())

    design.network.save(tmp_path / "model.onnx")
    saved = blindmap.convert(tmp_path / "model.onnx")
    assert np.array_equal(assert_exact(saved, ["emulator"])[1], expected)
    unquantized = saved.predict(events[:20], "float")
    assert np.isfinite(unquantized).all() and not np.array_equal(unquantized, expected[:20])


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        (lambda: [qnn.QuantIdentity(return_quant_tensor=True), linear(4, 2)], "'0' quantizes with the scale"),
        (
            lambda: [signed(), linear(4, 2, weights=quant.Int8WeightPerTensorFloat)],
            "'1' has (weights|biases)",
        ),
        (lambda: [signed(), linear(4, 2), torch.nn.LogSoftmax(1)], "'2:LogSoftmax' is a LogSoftmax"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_layer(modules, message):
    torch.manual_seed(0)
    with pytest.raises(InputError, match=message):
        graph_of(calibrated(torch.nn.Sequential(*modules())))


def test_a_file_cannot_name_a_module_to_import(tmp_path):
    node = onnx.helper.make_node("Anything", ["x"], ["y"], "odd", domain="this")
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 2]) for name in "xy")
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([node], "g", [x], [y])), tmp_path / "m.onnx")
    with pytest.raises(InputError, match="'odd' is a Anything"):
        blindmap.convert(tmp_path / "m.onnx")


class Convolutional(torch.nn.Module):
    def __init__(self):
        super().__init__()
        by_channel = {
            "weight_quant": quant.Int8WeightPerTensorFixedPoint,
            "weight_scaling_per_output_channel": True,
            "bias": False,
        }
        self.events = signed(6)
        self.conv = qnn.QuantConv2d(
            2,
            4,
            (2, 3),
            padding=(0, 1),
            weight_quant=quant.Int8WeightPerTensorFixedPoint,
            bias_quant=quant.Int16Bias,
        )
        self.relu = relu(5)
        self.depthwise = qnn.QuantConv2d(4, 4, 2, stride=2, groups=4, weight_bit_width=2, **by_channel)
        self.grouped = qnn.QuantConv1d(2, 4, 2, stride=5, groups=2, **by_channel)
        self.last = qnn.QuantLinear(8, 2, **by_channel)

    def forward(self, x):
        x = self.events(x)
        y = self.relu(self.conv(x)).value
        pools = torch.nn.functional
        parts = [
            self.last(self.depthwise(y).flatten(1)),
            pools.max_pool2d(y, 2, padding=1),
            pools.avg_pool2d(y, 2),
            self.grouped(x.value.flatten(2)).clamp(-1, 2),
            y.amax(dim=(2, 3)),
            x.value.sum(dim=1),
        ]
        return torch.cat([part.flatten(1) for part in parts], dim=1)


def test_convolutions_and_pools_are_exact():
    torch.manual_seed(0)
    model = Convolutional()
    model(torch.randn(50, 2, 3, 4))
    design = blindmap.convert(model, input_shape=(2, 3, 4))
    events = edge_events(design.graph, 200)
    assert design.departures == ()
    for stage in ("hls", "emulator"):
        assert np.array_equal(design.predict(events, stage), design.predict(events, "quantized")), stage


def test_float_scales_are_approximated_only_on_request():
    torch.manual_seed(0)
    signs = qnn.QuantIdentity(quant.SignedBinaryActPerTensorConst)
    first = qnn.QuantLinear(4, 3, bias=False, weight_quant=quant.Int8WeightPerChannelFloat)
    last = qnn.QuantLinear(3, 2, bias=False, weight_quant=quant.SignedBinaryWeightPerTensorConst)
    model = calibrated(
        torch.nn.Sequential(qnn.QuantIdentity(), first, torch.nn.BatchNorm1d(3), signs, last, torch.nn.Tanh())
    )
    design = blindmap.convert(model, approximate=True)
    assert {"input", "0", "5:Tanh"} <= {departure.layer for departure in design.departures}
    events = np.random.default_rng(0).normal(size=(500, 4))
    framework = design.predict(events, "quantized")
    # An event within a rounding of a sign's edge can fall on its other side.
    assert np.mean(np.abs(design.predict(events) - framework) < 0.005) > 0.98 and np.ptp(framework) > 0.3


def test_a_qcdq_export_is_told_the_right_one(tmp_path):
    node = onnx.helper.make_node("QuantizeLinear", ["x", "scale"], ["y"], "q")
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [])), tmp_path / "m.onnx")
    with pytest.raises(InputError, match=r"QCDQ export.*export_qonnx"):
        blindmap.convert(tmp_path / "m.onnx")
