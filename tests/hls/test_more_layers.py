"""What the random networks do not draw: several ports, masks, embeddings, files, and refusals."""

import numpy as np
import onnx
import pytest
import torch
from qonnx.util.to_channels_last import to_channels_last

import blindmap
from blindmap import InputError
from blindmap.networks.frameworks import keras, qkeras
from blindmap.quiet import quietly
from fuzz.torch_layers import Wired, qnn, quantizer, weighted
from support.networks import assert_exact, dense, fixed, quantized_input, tiny_trigger
from support.projects import port, write_project

RNG, layers = np.random.default_rng(0), keras.layers


def test_a_deep_set_with_a_mask_and_two_outputs_that_share_a_layer():
    x, mask = keras.Input((5, 3)), keras.Input((5, 1))
    masked = layers.Multiply()([qkeras.QActivation(fixed(8, 2))(each) for each in (x, mask)])
    design = blindmap.convert(
        keras.Model([x, mask], [masked, layers.Flatten()(masked), keras.ops.sum(masked, 1)])
    )
    events = [RNG.normal(size=(30, 5, 3)), RNG.integers(0, 2, (30, 5, 1))]
    assert assert_exact(design, events, ("hls", "emulator", "rtl")).shape == (30, 33)
    with pytest.raises(InputError, match="as many events"):
        design.predict([events[0], events[1][:9]])


def test_embedded_tokens_under_masked_attention():
    keras.utils.set_random_seed(0)
    ids, mask = keras.Input((3,), dtype="int32"), keras.Input((3, 3))
    tokens = layers.Embedding(9, 4, embeddings_initializer="he_normal")(ids)
    model = keras.Model([ids, mask], layers.MultiHeadAttention(1, 2)(tokens, tokens, attention_mask=mask))
    events = [RNG.integers(0, 9, (60, 3)), RNG.integers(0, 2, (60, 3, 3))]
    design, expected = blindmap.convert(model, events=events), np.asarray(model(events))
    got = design.predict(events, "hls")
    assert (
        np.array_equal(got, design.predict(events)) and np.abs(got - expected).max() < 0.02 * expected.std()
    )


def test_an_old_onnx_file_with_two_inputs_and_two_outputs(tmp_path):
    head = qnn.QuantLinear(5, 2, **weighted(RNG))
    parts = quantizer(), quantizer(), head, quantizer(return_quant_tensor=True)
    module = Wired(lambda p, q, head, r, a, b: (y := head(torch.cat([p(a), q(b)], 1)), r(y)), *parts)
    events = [RNG.normal(size=(20, 2)), RNG.normal(size=(20, 3))]
    design = blindmap.convert(module, input_shape=[(2,), (3,)])
    design.network.save(path := tmp_path / "m.onnx")
    proto = onnx.load(path)
    proto.ir_version = 3
    onnx.save(proto, path)
    assert np.array_equal(
        assert_exact(blindmap.convert(path), events, ("emulator",)), assert_exact(design, events)
    )


def test_channels_last_qonnx(tmp_path):
    module = torch.nn.Sequential(quantizer(), qnn.QuantConv2d(2, 3, 2, **weighted(RNG)), quantizer())
    design, path = blindmap.convert(module, input_shape=(2, 4, 4), write=False), str(tmp_path / "m.onnx")
    design.network.save(path)
    with quietly():
        to_channels_last(path, make_input_channels_last=True, out_file=path)
    x = RNG.normal(size=(9, 4, 4, 2))
    expected = np.sort(design.predict(x.transpose(0, 3, 1, 2), "quantized").reshape(9, -1))
    assert np.array_equal(np.sort(blindmap.convert(path, write=False).predict(x).reshape(9, -1)), expected)


def test_keras_3s_h5_and_a_truncated_file(tmp_path):
    model, x = tiny_trigger(), RNG.normal(size=(20, 4))
    for name in ("m.h5", "m.keras"):
        model.save(tmp_path / name)
    assert np.array_equal(
        blindmap.convert(tmp_path / "m.h5", write=False).predict(x), model(x.astype(np.float32))
    )
    (tmp_path / "m.keras").write_bytes((tmp_path / "m.keras").read_bytes()[:-99])
    with pytest.raises(InputError, match="truncated"):
        blindmap.convert(tmp_path / "m.keras")


def test_powers_of_two_with_zeros():
    given, x = quantized_input(2)
    model = keras.Model(given, dense(x, [[0.5, 0], [0.25, -1]], 0, qkeras.quantized_po2(8), fixed(4, 0)))
    assert_exact(blindmap.convert(model), RNG.uniform(0.5, 2, (20, 2)))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda x: layers.Dropout(0.5, name="it")(x, training=True), "training=True"),
        (lambda x: layers.UpSampling2D(interpolation="bilinear", name="it")(x[..., None]), "Use nearest"),
        (lambda x: layers.GRU(2, name="it")(x, mask=x[..., 0]), "is given a mask"),
        (lambda x: x - keras.ops.mean(x, axis=0), "across events"),
        (lambda x: keras.ops.flip(x, axis=0), "across events"),
    ],
)
def test_what_no_firmware_can_do_is_refused_with_its_cause(make, said):
    x = keras.Input((3, 2))
    with pytest.raises(InputError, match=f"Layer '.*' .*{said}"):
        blindmap.convert(keras.Model(x, make(x)))


def test_an_export_that_differs_from_the_forward_pass_is_refused():
    branching = Wired(lambda q, x: q(x) if torch.jit.is_tracing() else -q(x), quantizer())
    with pytest.raises(InputError, match="export differs"):
        blindmap.convert(branching, input_shape=(3,))


def test_a_streamed_pool_on_which_hls4mls_cpp_aborts_is_not_read(tmp_path):
    sizes = {
        "in_height": 4,
        "in_width": 4,
        "out_height": 3,
        "out_width": 3,
        "n_filt": 1,
        "pool_height": 2,
        "pool_width": 2,
    }
    sizes |= {
        "stride_height": 1,
        "stride_width": 1,
        **{f"pad_{side}": 0 for side in ("top", "bottom", "left", "right")},
    }
    pool = {"class_name": "MaxPooling2D", "name": "pool", "data_format": "channels_last", **sizes}
    design = blindmap.convert(write_project(tmp_path, [port(4, 4, 1), pool], io_type="io_stream"))
    assert "stride is not its size" in design.hls.unread
