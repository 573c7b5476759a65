"""Operators on spectra and complex numbers, with TFLite's custom operators for audio and for Hadamard rotations."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Array
from armnn_py.layers import UnaryOperation


@converts("RFFT2D")
def rfft_2d(node: TfliteOperator) -> Tensor:
    rows = node.input(0).apply(layers.FourierTransform(onesided=True), node.input(1).take(1))
    return node.emit(layers.FourierTransform(axis=-2), rows, node.input(1).take(0))


@converts("IMAG")
def imag(node: TfliteOperator) -> Tensor:
    return node.emit(layers.Gather(axis=-1), node.input().bitcast(node.result.dtype), 1)


@converts("AudioSpectrogram")
def audio_spectrogram(node: TfliteOperator) -> Tensor:
    """From [samples, channels] to [channels, frames, frequencies], through a periodic Hann window."""
    samples = node.input()
    size, stride = (int(node.custom_number(name)) for name in ("window_size", "stride"))
    if size < 2 or stride < 1:
        raise FormatError(f"a window of {size} cannot move by {stride}")
    starts = node.builder.apply(layers.Range(), 0, samples.extent(0) - (size - 1), stride)
    frames = samples.transpose(1, 0).take(starts.unsqueeze(1) + np.arange(size), axis=1) * np.hanning(size + 1)[:-1]
    spectra = frames.apply(layers.FourierTransform(onesided=True), 1 << (size - 1).bit_length())
    magnitudes = node.emit(layers.ElementwiseUnary(UnaryOperation.ABS), spectra)
    return magnitudes * magnitudes if node.flex_options.get("magnitude_squared") else magnitudes


@converts("Mfcc")
def mfcc(node: TfliteOperator) -> Tensor:
    """The cosine transform of the logarithms of mel bands of a power spectrogram."""
    powers, rates = node.input(0), node.integers(1, "sample rate")
    names = "lower_frequency_limit", "upper_frequency_limit", "filterbank_channel_count", "dct_coefficient_count"
    low, high, bands, kept = (int(node.custom_number(name)) for name in names)
    bins = powers.info.shape[-1] if powers.info.shape else None
    if bins is None:
        raise UnsupportedError("the number of frequencies must be known when the model is loaded")
    if not (0 <= low < high and 0 < kept <= bands and bins > 1 and len(rates) == 1 and rates[0] > 0):
        raise FormatError(f"{kept} coefficients of {bands} bands from {low} to {high} Hz do not fit {rates} Hz")
    filters = _mel_filters(np.linspace(0, rates[0] / 2, bins), low, high, bands)
    logarithms = (powers.sqrt() @ filters).maximum(1e-12).log()
    cosines = np.sqrt(2 / bands) * np.cos(np.outer(np.arange(bands) + 0.5, np.arange(kept)) * np.pi / bands)
    return node.emit(layers.BatchMatMul(), logarithms, powers.like(cosines))


def _mel_filters(frequencies: Array, low: int, high: int, bands: int) -> Array:
    """[frequencies, bands]: triangles at even distances on the mel scale, each reaching its neighbours' peaks."""
    mels, first, last = (np.log1p(np.divide(hertz, 700)) for hertz in (frequencies, low, high))
    positions = (mels - first) / (last - first) * (bands + 1)
    triangles = np.maximum(1 - np.abs(positions[:, None] - np.arange(1, bands + 1)), 0)
    triangles[: int(1.5 + low / frequencies[1])] = 0
    return np.asarray(triangles)


@converts("aeq.hadamard_rotation")
def hadamard_rotation(node: TfliteOperator) -> Tensor:
    """Rotates each run of `hadamard_size` elements. The matrix is the Kronecker product of two far smaller ones."""
    x, size = node.input(), int(node.custom_number("hadamard_size"))
    if size < 1 or size.bit_count() != 1:
        raise FormatError(f"the size must be a power of two, not {size}")
    rows = 1 << (size.bit_length() // 2)
    blocks = x.reshape(-1, rows, size // rows) @ _hadamard_matrix(size // rows)
    return node.emit(layers.Reshape(), x.like(_hadamard_matrix(rows)) @ blocks, x.shape)


def _hadamard_matrix(size: int) -> Array:
    indices = np.arange(size)
    return np.asarray((-1.0) ** np.bitwise_count(indices[:, None] & indices) / np.sqrt(size))
