"""Seeded networks of many layers, with scales calibrated on sample inputs."""

import math
from dataclasses import replace

import numpy as np

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.cpu_ref import evaluate
from armnn_py.layers import ActivationFunction, BinaryOperation, DataLayout, Padding, PoolingFunction, ReduceOperation
from tests.support.graphs import info, random_array

DTYPES = ("float32", "int8", "uint8", "int16")
_CHANNELS = (1, 2, 3, 4, 5, 8, 11, 16, 17, 24, 33)
_MOST_ELEMENTS = 20_000


def random_network(seed, dtype="float32", steps=None, layout=None):
    """A network of `steps` random moves, each of a layer or a few, on images in `layout`. Both default to chance.

    Scales suit `graphs.random_inputs`. Weights are per channel for int8 and int16, and per tensor for uint8.
    """
    builder = _Builder(np.random.default_rng(seed), dtype, layout)
    for _ in range(steps or builder.between(2, 9)):
        builder.step()
    return builder.finish()


def batch_network(seed, dtype="float32"):
    """Batches of tall images that are sliced, split, reversed and joined, so that readers go at different paces."""
    builder = _BatchBuilder(np.random.default_rng(seed), dtype, DataLayout.NHWC)
    for _ in range(builder.between(3, 7)):
        builder.step()
    return builder.finish()


class _Builder:
    """Every move takes an image and returns one, so that any may follow any other."""

    def __init__(self, rng, dtype, layout):
        self.rng, self.dtype, self.network = rng, dtype, ann.INetwork()
        self.layout = layout or self.choose(DataLayout.NHWC, DataLayout.NHWC, DataLayout.NCHW)
        self.channel_axis = 3 if self.layout is DataLayout.NHWC else 1
        self.samples = {}
        self.images = [self.input(self.first_shape())]

    def first_shape(self):
        spatial = self.between(3, 13), self.between(3, 13)
        return self.layout.join(self.choose(1, 1, 2), spatial, self.choose(*_CHANNELS))

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def choose(self, *options):
        return options[self.between(0, len(options) - 1)]

    def chance(self, probability):
        return self.rng.random() < probability

    def step(self):
        moves = [self.convolution] * 3 + [self.binary] * 2
        moves += [self.depthwise, self.depthwise, self.transposed_convolution, self.pooling, self.activation]
        moves += [self.dense, self.matmul, self.reduction, self.softmax, self.pad, self.slice, self.concat]
        moves += [self.transpose, self.reshape, self.resize, self.split, self.normalization, self.requantize]
        x = self.images[-1] if self.chance(0.8) else self.choose(*self.images)
        self.images.append(self.slice(x) if x.info.size > _MOST_ELEMENTS else self.choose(*moves)(x))

    def finish(self):
        ends = [x for x in self.images[1:] if not x.use_count or self.chance(0.1)]
        if self.chance(0.3):
            ends[-1] = self.classifier(ends[-1])
        for x in ends:
            self.network.add_output(x)
        return self.network

    # Tensors

    def calibrated(self, real):
        """The type that covers these real values."""
        if self.dtype == "float32":
            return info(real.shape)
        low, high = min(float(real.min()), 0.0), max(float(real.max()), 1e-2)
        if self.dtype == "int16":
            return info(real.shape, "int16", max(-low, high) / 32767)
        scale = (high - low) / 255
        return info(real.shape, self.dtype, scale, ann.DataType(self.dtype).limits[0] + round(-low / scale))

    def input(self, shape):
        slot = self.network.add_input(self.calibrated(np.array([-self.rng.uniform(1, 3), 2.0])).with_shape(shape))
        self.samples[slot] = random_array(slot.info, self.rng)
        return slot

    def constant(self, real):
        tensor = self.calibrated(real)
        return self.network.add_constant(tensor.quantize(real), tensor)

    def parameters(self, x, shape, axis, depth):
        """Weights with unequal filters along `axis`, and mostly a bias."""
        others = tuple(each for each in range(len(shape)) if each != axis)
        gains = np.expand_dims(self.rng.uniform(0.3, 1.5, shape[axis]), others)
        real, bias = self.rng.standard_normal(shape) * gains / math.sqrt(depth), self.rng.normal(0, 0.3, shape[axis])
        if self.dtype in ("float32", "uint8"):
            weights = self.constant(real)
        else:
            tensor = info(shape, "int8", np.abs(real).max(others) / 127, axis=axis)
            weights = self.network.add_constant(tensor.quantize(real), tensor)
        if self.chance(0.15):
            return weights, None
        if self.dtype == "float32":
            return weights, self.constant(bias)
        scales = x.info.quantization.scale * np.array(weights.info.quantization.scales)
        per_channel = None if self.dtype == "uint8" else 0
        tensor = info(bias.shape, "int64" if self.dtype == "int16" else "int32", scales, axis=per_channel)
        return weights, self.network.add_constant(np.clip(np.rint(bias / scales), -(2**28), 2**28), tensor)

    def add(self, descriptor, *sources, rescale=True, output=None):
        """Adds a layer and runs it on the samples. Unless it may `rescale`, its result has its input's type."""
        layer = self.network.add(descriptor, *sources, output=output)
        operands = [self.samples.get(slot.source, slot.value) for slot in layer.inputs]
        if rescale and output is None and self.dtype != "float32":
            layer.output.info = info(None)
            layer.output.info = self.calibrated(*evaluate(layer, operands))
        self.samples.update(zip(layer.outputs, evaluate(layer, operands), strict=True))
        return layer.outputs[0]

    def move(self, descriptor, *sources):
        return self.add(descriptor, *sources, rescale=False)

    def maybe_clamped(self, x):
        bounds = self.choose(None, None, (0, math.inf), (0, 6), (-1, 1))
        return x if bounds is None else self.move(layers.Activation.clamping(*bounds), x)

    def window(self, x, dilate=True):
        """A size that fits the image, and the keywords of a sliding layer."""
        _, spatial, _ = self.layout.split(x.info.shape)
        size = self.choose((1, 1), (3, 3), (3, 3), (5, 5), (self.between(1, 4), self.between(1, 4)))
        stride = self.choose((1, 1), (1, 1), (2, 2), (self.between(1, 3), self.between(1, 3)))
        dilation = (self.between(1, 3), 2) if dilate and self.chance(0.15) else (1, 1)
        explicit = tuple((self.between(0, each - 1), self.between(0, each - 1)) for each in size)
        padding = self.choose(Padding.SAME, Padding.VALID, explicit)
        if any((each - 1) * gap >= extent for each, gap, extent in zip(size, dilation, spatial, strict=True)):
            padding = Padding.SAME
        return size, {"stride": stride, "dilation": dilation, "padding": padding, "layout": self.layout}

    # Moves

    def convolution(self, x):
        x = self.pad(x, spatial_only=True) if self.chance(0.15) else x
        channels, (size, sliding) = x.info.shape[self.channel_axis], self.window(x)
        groups = self.choose(*(each for each in (1, 1, 1, 2, 3, 4) if channels % each == 0))
        shape = self.layout.join(groups * self.choose(*_CHANNELS[: 11 if groups == 1 else 6]), size, channels // groups)
        y = self.add(layers.Convolution2d(**sliding), x, *self.parameters(x, shape, 0, math.prod(shape[1:])))
        return self.maybe_clamped(self.batch_norm(y) if self.dtype == "float32" and self.chance(0.2) else y)

    def depthwise(self, x):
        size, sliding = self.window(x)
        shape = (1, *size, x.info.shape[self.channel_axis] * self.choose(1, 1, 1, 2))
        parameters = self.parameters(x, shape, 3, math.prod(size))
        return self.maybe_clamped(self.add(layers.DepthwiseConvolution2d(**sliding), x, *parameters))

    def transposed_convolution(self, x):
        size, stride = (self.between(1, 4), self.between(1, 4)), (self.between(1, 2), self.between(1, 2))
        shape = self.layout.join(self.choose(*_CHANNELS[:8]), size, x.info.shape[self.channel_axis])
        padding = self.choose(Padding.SAME, Padding.VALID)
        descriptor = layers.TransposeConvolution2d(stride=stride, padding=padding, layout=self.layout)
        return self.maybe_clamped(self.add(descriptor, x, *self.parameters(x, shape, 0, math.prod(shape[1:]))))

    def pooling(self, x):
        x = self.pad(x, spatial_only=True) if self.chance(0.2) else x
        size, sliding = self.window(x, dilate=False)
        function = self.choose(PoolingFunction.MAX, PoolingFunction.AVERAGE)
        return self.maybe_clamped(self.move(layers.Pooling2d(function, size, **sliding), x))

    def fully_connected(self, x, depth, keep_dims):
        parameters = self.parameters(x, (self.choose(*_CHANNELS), depth), 0, depth)
        return self.maybe_clamped(self.add(layers.FullyConnected(keep_dims), x, *parameters))

    def dense(self, x):
        return self.fully_connected(x, x.info.shape[-1], keep_dims=True)

    def classifier(self, x):
        depth = math.prod(x.info.shape[1:])
        return self.fully_connected(self.move(layers.Reshape(), x, [-1, depth]), depth, keep_dims=False)

    def matmul(self, x):
        depth, flipped = x.info.shape[-1], self.chance(0.5)
        if self.chance(0.5) and x.info.shape[-2] <= 33:
            other = x if flipped else self.move(layers.Transpose(), x, [0, 1, 3, 2])
            y = self.add(layers.BatchMatMul(transpose_b=flipped), x, other)
            return self.binary_with(y, BinaryOperation.MUL, self.constant(np.array(1 / depth)))
        matrix = self.rng.standard_normal((depth, self.choose(*_CHANNELS))) / math.sqrt(depth)
        return self.add(layers.BatchMatMul(transpose_b=flipped), x, self.constant(matrix.T if flipped else matrix))

    def activation(self, x):
        name = self.choose("RELU", "LEAKY_RELU", "SIGMOID", "TANH", "HARD_SWISH", "GELU", "ELU")
        return self.add(layers.Activation(ActivationFunction[name], a=0.2), x)

    def binary_with(self, x, operation, other):
        return self.add(layers.ElementwiseBinary(operation), *self.choose((x, other), (other, x)))

    def binary(self, x):
        shape = x.info.shape
        stretched = tuple(self.choose(1, extent) for extent in shape)[self.between(0, 4) :]
        by_channel = self.layout.join(1, (1, 1), shape[self.channel_axis])[1:]
        other = self.choose(
            lambda: self.choose(*(each for each in self.images if each.info.shape == shape)),
            lambda: self.residual_branch(x),
            lambda: self.reduction(x),
            lambda: self.constant(self.rng.standard_normal(self.choose(stretched, by_channel))),
            lambda: self.input(self.choose(shape, stretched)),
        )()
        name = self.choose("ADD", "ADD", "ADD", "MUL", "MUL", "SUB", "MAXIMUM", "MINIMUM")
        return self.maybe_clamped(self.binary_with(x, BinaryOperation[name], other))

    def residual_branch(self, x):
        channels = x.info.shape[self.channel_axis]
        parameters = self.parameters(x, self.layout.join(channels, (1, 1), channels), 0, channels)
        return self.add(layers.Convolution2d(layout=self.layout), x, *parameters)

    def reduction(self, x):
        _, spatial, channels = self.layout.split(range(4))
        axes, keep = self.choose(spatial, spatial, (channels,), (self.between(-4, 3),)), self.chance(0.7)
        operation = self.choose(ReduceOperation.MEAN, ReduceOperation.MEAN, ReduceOperation.MAX, ReduceOperation.SUM)
        y = self.add(layers.Reduce(operation, keep), x, axes, rescale=operation is not ReduceOperation.MAX)
        return y if keep else self.move(layers.ExpandDims(), y, axes)

    def softmax(self, x):
        scales = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}.get(self.dtype, ())
        axis = self.choose(-1, self.channel_axis)
        return self.add(layers.Softmax(self.choose(1.0, 0.5), axis), x, output=info(None, self.dtype, *scales))

    def batch_norm(self, x):
        mean, variance, beta, gamma = self.rng.uniform(0.2, 1.5, (4, x.info.shape[self.channel_axis]))
        statistics = map(self.constant, (mean - 0.8, variance, beta - 0.8, gamma))
        return self.add(layers.BatchNormalization(axis=self.channel_axis), x, *statistics)

    def normalization(self, x):
        if self.dtype != "float32":
            return self.activation(x)
        if self.chance(0.5):
            return self.batch_norm(x)
        gamma, beta = map(self.constant, self.rng.standard_normal((2, x.info.shape[-1])))
        return self.add(layers.LayerNormalization(epsilon=1e-2), x, gamma, beta)

    def requantize(self, x):
        if self.dtype == "float32":
            return self.add(
                layers.ElementwiseUnary(self.choose(layers.UnaryOperation.ABS, layers.UnaryOperation.NEG)), x
            )
        wider = ann.Quantization(x.info.quantization.scale * 1.3, x.info.quantization.zero_point)
        source = self.move(layers.Dequantize(), x) if self.chance(0.5) else x
        return self.add(layers.Quantize(), source, output=replace(x.info, quantization=wider))

    def pad(self, x, spatial_only=False):
        margins = self.rng.integers(0, 3, (4, 2)).astype(np.int32)
        margins[0] = 0
        if spatial_only or self.chance(0.6):
            margins[self.channel_axis] = 0
        return self.move(layers.Pad(), x, margins)

    def slice(self, x):
        begin = [self.between(0, extent // 3) for extent in x.info.shape]
        size = [
            self.between(-(-extent // 2), extent - start) for extent, start in zip(x.info.shape, begin, strict=True)
        ]
        if self.chance(0.5):
            return self.move(layers.Slice(), x, begin, size)
        strides = [self.choose(1, 1, 2, -1) for _ in begin]
        reversed_axes = sum(1 << axis for axis, stride in enumerate(strides) if stride < 0)
        descriptor = layers.StridedSlice(begin_mask=reversed_axes, end_mask=reversed_axes)
        return self.move(descriptor, x, begin, np.add(begin, size).tolist(), strides)

    def concat(self, x):
        other = self.choose(x, *(each for each in self.images if each.info.shape == x.info.shape))
        parts = [x, self.residual_branch(other) if self.chance(0.5) else other]
        axis = self.choose(self.channel_axis, self.channel_axis, self.between(-4, 3))
        return self.add(layers.Concat(axis), *parts, rescale=not parts[1].info.same_elements(x.info))

    def split(self, x):
        axis = self.choose(self.channel_axis, self.between(1, 3))
        if (extent := x.info.shape[axis]) < 2:
            return self.activation(x)
        first = self.between(1, extent - 1)
        parts = self.move(layers.Split(2), x, axis, [first, extent - first]).layer.outputs
        self.images.append(parts[0])
        return parts[1]

    def transpose(self, x):
        order = [0, *(1 + self.rng.permutation(3)).tolist()]
        y = self.move(layers.Transpose(), x, order)
        if self.chance(0.5):
            return y
        return self.move(layers.Transpose(), self.activation(y), np.argsort(order).tolist())

    def reshape(self, x):
        batch, *rest = x.info.shape
        flat = self.move(layers.Reshape(), x, [batch, -1, rest[-1]]) if self.chance(0.5) else x
        flat = self.maybe_clamped(flat)
        return self.move(layers.Reshape(), flat, [batch, *self.rng.permutation(rest).tolist()])

    def resize(self, x):
        method, mode = self.choose(*layers.ResizeMethod), self.between(0, 2)
        descriptor = layers.Resize(method, align_corners=mode == 1, half_pixel_centers=mode == 2, layout=self.layout)
        return self.move(descriptor, x, [self.between(2, 14), self.between(2, 14)])


class _BatchBuilder(_Builder):
    def first_shape(self):
        return self.between(2, 4), self.between(12, 30), self.between(3, 9), self.choose(*_CHANNELS[:8])

    def step(self):
        moves = [self.convolution, self.depthwise, self.pooling, self.transposed_convolution, self.binary, self.pad]
        moves += [self.some_images, self.some_images, self.parted, self.joined, self.slice]
        x = self.choose(*self.images[-2:])
        self.images.append(self.some_images(x) if x.info.size > _MOST_ELEMENTS else self.choose(*moves)(x))

    def some_images(self, x):
        axis = self.choose(0, 0, 1)
        begin, size = [0] * 4, list(x.info.shape)
        begin[axis] = self.between(0, size[axis] - 1)
        size[axis] = self.between(1, size[axis] - begin[axis])
        return self.activation(self.move(layers.Slice(), x, begin, size))

    def parted(self, x):
        if (batch := x.info.shape[0]) < 2:
            return self.joined(x)
        first = self.between(1, batch - 1)
        parts = self.move(layers.Split(2), x, 0, [first, batch - first]).layer.outputs
        self.images.append(parts[0])
        return self.activation(parts[1])

    def joined(self, x):
        other = self.choose(*(each for each in self.images if each.info.shape[1:] == x.info.shape[1:]))
        return self.add(layers.Concat(0), *self.choose((x, other), (other, x)))


def open_network(seed, dtype, layout):
    """A network of one input, which takes batches of pictures of any size from 3 by 3."""
    builder = _OpenBuilder(np.random.default_rng(seed), dtype, layout)
    for _ in range(builder.between(3, 6)):
        builder.step()
    (x,), network = builder.network.inputs, builder.network
    network.add_output(builder.images[-1])
    x.output.info = x.output.info.with_shape(layout.join(None, (None, None), layout.split(x.output.info.shape)[2]))
    network.infer_shapes()
    return network


class _OpenBuilder(_Builder):
    def step(self):
        moves = [self.convolution, self.depthwise, self.pooling, self.activation, self.pad, self.residual, self.doubled]
        self.images.append(self.choose(*moves)(self.images[-1]))

    def window(self, x, dilate=True):
        size, sliding = super().window(x, dilate)
        return size, sliding | {"padding": Padding.SAME}

    def residual(self, x):
        return self.binary_with(x, BinaryOperation.ADD, self.residual_branch(x))

    def doubled(self, x):
        return self.add(layers.Concat(self.between(0, 3)), x, self.residual_branch(x))
