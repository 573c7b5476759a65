"""Ranges, running sums and Fourier transforms."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref.kernel import Result, Tensor, reference
from armnn_py.graph import TensorInfo


@reference(layers.Range)
def arange(layer: layers.Range, result: TensorInfo, start: Tensor, limit: Tensor, step: Tensor) -> Result:
    return np.asarray(start.real.item() + np.arange(result.size) * step.real.item())


@reference(layers.CumSum)
def cumulative_sum(layer: layers.CumSum, result: TensorInfo, x: Tensor, axis: Tensor) -> Result:
    (along,), direction = axis.integers(), -1 if layer.reverse else 1
    sums = np.cumsum(np.moveaxis(x.wide, along, 0)[::direction], axis=0)
    if layer.exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::direction], 0, along)


@reference(layers.FourierTransform)
def fourier_transform(layer: layers.FourierTransform, result: TensorInfo, x: Tensor, length: Tensor) -> Result:
    if length.integers() == [1] == [x.value.shape[layer.axis]] and not layer.onesided:
        # A 2-D transform of single rows is how models spell a spectrogram, and NumPy is slow at doing nothing.
        return x.real
    forward, inverse = (np.fft.rfft, np.fft.irfft) if layer.onesided else (np.fft.fft, np.fft.ifft)
    double = x.real.astype(np.result_type(x.real, np.float64))
    return np.asarray((inverse if layer.inverse else forward)(double, length.integers()[0], layer.axis))
