"""Small networks, inputs for them, and the comparison with CpuRef."""

import numpy as np

import armnn_py as ann


def info(shape, dtype="float32", scale=None, zero_point=0, axis=None):
    quantization = None if scale is None else ann.Quantization(scale, zero_point, axis)
    return ann.TensorInfo(shape, ann.DataType(dtype), quantization)


def random_array(tensor, rng):
    """Floats around zero, quantized values over their whole range, small plain integers."""
    shape = tuple(1 if extent is None else extent for extent in tensor.shape)
    if tensor.dtype is ann.DataType.BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    if tensor.dtype.is_integer:
        low, high = tensor.dtype.limits if tensor.quantization else (max(tensor.dtype.limits[0], -9), 9)
        return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(tensor.dtype.numpy)
    return np.asarray(rng.standard_normal(shape)).astype(tensor.dtype.numpy)


def random_inputs(network, seed=0):
    rng = np.random.default_rng(seed)
    return [random_array(layer.output.info, rng) for layer in network.inputs]


def one_layer(descriptor, *sources, output=None, trusted=False):
    """A network of one layer. A TensorInfo is an input, an (array, TensorInfo) pair or anything else a constant."""
    network = ann.INetwork()

    def slot(source):
        if isinstance(source, ann.TensorInfo):
            return network.add_input(source)
        typed = isinstance(source, tuple) and source and isinstance(source[-1], ann.TensorInfo)
        return network.add_constant(*source) if typed else source

    layer = network.add(descriptor, *map(slot, sources), name="layer", output=output, trusted=trusted)
    for result in layer.outputs:
        network.add_output(result)
    return network


def run_reference(network, *inputs, **options):
    return ann.compile(network, backends=["CpuRef"], **options)(*inputs)


def assert_close(results, expected, steps=0, tolerance=1e-4):
    """Integers within `steps`; floats within `tolerance`, relative to the value or to the largest one."""
    assert len(results) == len(expected)
    for got, want in zip(results, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "fc":
            peak = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * 0.1 * max(peak, 1e-3))
        else:
            np.testing.assert_allclose(got.astype(np.int64), want.astype(np.int64), rtol=0, atol=steps)


def assert_matches_reference(network, backend="CpuAcc", inputs=None, steps=1, tolerance=1e-4, **options):
    """The backend takes every layer and agrees with CpuRef. Returns the compiled model."""
    inputs = random_inputs(network) if inputs is None else inputs
    model = ann.compile(network, backends=[backend], **options)
    results = model(*inputs)
    assert {row.backend for row in model.placement} == {backend}
    assert_close(results, run_reference(network, *inputs), steps, tolerance)
    return model
