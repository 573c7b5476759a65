"""Facts that a layer type declares about itself in `traits`, so that nobody has to keep a list of layer types."""

from __future__ import annotations

from dataclasses import dataclass

from armnn_py.graph.tensor import DataType, Quantization


class Trait:
    """Ask for one with `descriptor.trait(kind)`."""


@dataclass(frozen=True)
class FixedRange(Trait):
    """The result lies between `low` and `high`, whatever the input."""

    low: float
    high: float

    def quantization(self, dtype: DataType) -> Quantization:
        """The one that TFLite and NNAPI prescribe. Types wider than a byte have no zero point there."""
        least, greatest = dtype.limits
        if least < 0 and dtype.numpy.itemsize > 1:
            return Quantization(max(-self.low, self.high) / -least)
        scale = (self.high - self.low) / (greatest - least + 1)
        return Quantization(scale, min(least + round(-self.low / scale), greatest))


@dataclass(frozen=True)
class OwnType(Trait):
    """The layer chooses the element type of these results, which do not follow its input's."""

    results: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Indices(OwnType):
    """These results are positions or counts, which no scale applies to."""
