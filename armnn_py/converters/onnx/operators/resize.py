"""Resize and Upsample: a Resize layer where its samples lie in the same places, and weighted gathers elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.converters.onnx.operators.shapes import for_every_axis
from armnn_py.graph import DataType
from armnn_py.layers import DataLayout, ReduceOperation, ResizeMethod
from armnn_py.layers.shapes import require

_TIE = 1e-6
_REAL = DataType.FLOAT64


@dataclass(frozen=True)
class _Axis:
    """Real scalars that describe the resizing of one axis."""

    extent: Tensor
    size: Tensor
    scale: Tensor
    start: Tensor
    end: Tensor

    def between_corners(self, places: Tensor, alone: float) -> Tensor:
        """Positions from the first element to the last. A single one lies at that share of the way."""
        return (places * (self.extent - 1) / (self.size - 1)).where(self.size > 1, (self.extent - 1) * alone)


def _half_pixel(places: Tensor, axis: _Axis) -> Tensor:
    return (places + 0.5) / axis.scale - 0.5


# Where each place of the output lies in the input.
_POSITIONS: dict[str, Callable[[Tensor, _Axis], Tensor]] = {
    "half_pixel": _half_pixel,
    "pytorch_half_pixel": lambda places, axis: _half_pixel(places, axis).where(axis.size > 1, 0),
    "half_pixel_symmetric": lambda places, axis: _half_pixel(places, axis) + (axis.extent - axis.size / axis.scale) / 2,
    "tf_half_pixel_for_nn": lambda places, axis: (places + 0.5) / axis.scale,
    "asymmetric": lambda places, axis: places / axis.scale,
    "align_corners": lambda places, axis: axis.between_corners(places, 0),
    "tf_crop_and_resize": lambda places, axis: (
        axis.start * (axis.extent - 1) + (axis.end - axis.start) * axis.between_corners(places, 0.5)
    ),
}


def _on_grid(positions: Tensor) -> Tensor:
    """Takes off the errors of float64, so that a position that is a whole or a half number is exactly that."""
    return (positions * 2**28).round() / 2**28


def _halves_rounded(positions: Tensor, up: bool) -> Tensor:
    """A position that float32 has moved just off a half is still a tie."""
    below = positions.floor()
    beyond_half = positions - below - 0.5
    return (below + 1).where(beyond_half >= -_TIE if up else beyond_half > _TIE, below)


_ROUNDINGS: dict[str | None, Callable[[Tensor, _Axis], Tensor]] = {
    "round_prefer_floor": lambda positions, axis: _halves_rounded(positions, up=False),
    "round_prefer_ceil": lambda positions, axis: _halves_rounded(positions, up=True),
    "floor": lambda positions, axis: positions.floor(),
    "ceil": lambda positions, axis: positions.ceil(),
    # Before opset 11 there was no choice.
    None: lambda positions, axis: positions.ceil().where(axis.scale < 1, positions.floor()),
}

# (align_corners, half_pixel_centers) of the Resize layer that samples alike.
_Flags: TypeAlias = tuple[bool, bool]
_LINEAR_FLAGS: dict[str, _Flags] = {
    "asymmetric": (False, False),
    "align_corners": (True, False),
    "half_pixel": (False, True),
    "half_pixel_symmetric": (False, True),
    "pytorch_half_pixel": (False, True),
}
_NEAREST_FLAGS: dict[tuple[str, str | None], _Flags] = {
    ("asymmetric", "floor"): (False, False),
    ("align_corners", "round_prefer_ceil"): (True, False),
    ("half_pixel", "round_prefer_ceil"): (False, True),
    ("tf_half_pixel_for_nn", "floor"): (False, True),
}
# With whole scales, these just repeat each element.
_REPEATING = {("asymmetric", None), ("half_pixel", "round_prefer_floor"), ("pytorch_half_pixel", "round_prefer_floor")}


def cubic_weight(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return near.where(distance <= 1, far.where(distance < 2, 0))


def _resample(node: OnnxNode, x: Tensor, index: int, axis: _Axis) -> Tensor:
    places = node.builder.arange(axis.size).cast(axis.size.dtype)
    positions = node.choose("coordinate_transformation_mode", _POSITIONS, "asymmetric")(places, axis)
    if node["mode"] == "nearest":
        snapped = _on_grid(positions) if positions.dtype is _REAL else positions
        nearest = node.choose("nearest_mode", _ROUNDINGS)(snapped, axis)
        y = x.take(nearest.clip(0, axis.extent - 1).cast(DataType.INT64), index)
    else:
        cubic = node["mode"] == "cubic"
        stretch = axis.scale.minimum(1) if node.get("antialias") else axis.scale.like(1)
        reach = ((1 + cubic) / stretch).ceil()
        taps = (positions.floor() - reach + 1).unsqueeze(1) + node.builder.arange(reach * 2).cast(_REAL)
        distance, inside = abs(taps - positions.unsqueeze(1)) * stretch, taps.clip(0, axis.extent - 1)
        weights = cubic_weight(distance, node["cubic_coeff_a"]) if cubic else (1 - distance).maximum(0)
        weights = weights.where(taps.equals(inside), 0) if node.get("exclude_outside") else weights
        weights = (weights / weights.sum(1, keep_dims=True)).unsqueeze(*range(2, x.rank - index + 1))
        y = (x.take(inside.cast(DataType.INT64), index) * weights.cast(x.dtype)).sum(index + 1)
    if node.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        return y
    is_inside = (positions >= 0) & (positions <= axis.extent - 1)
    return y.where(is_inside.along(index, x.rank), node["extrapolation_value"])


def _equivalent_layer(node: OnnxNode, whole_scales: bool, exact_scales: bool) -> layers.Resize | None:
    """The layer takes the ratio of the sizes as its scale, which a fractional scale need not equal."""
    mode = node.get("coordinate_transformation_mode", "asymmetric")
    if node["mode"] == "nearest":
        key = mode, node.get("nearest_mode")
        method, flags = (
            ResizeMethod.NEAREST,
            (False, True) if whole_scales and key in _REPEATING else _NEAREST_FLAGS.get(key),
        )
    else:
        plain = node["mode"] != "cubic" and (whole_scales or not node.get("antialias"))
        method, flags = ResizeMethod.BILINEAR, _LINEAR_FLAGS.get(mode) if plain else None
    if flags is None or not (exact_scales or mode == "align_corners"):
        return None
    return layers.Resize(method, *flags, DataLayout.NCHW, exact_nearest=method is ResizeMethod.NEAREST)


def _resize_planes(node: OnnxNode, x: Tensor, layer: layers.Resize, size: Tensor) -> Tensor:
    if node.get("coordinate_transformation_mode") == "pytorch_half_pixel" and (
        size.value is None or (size.value == 1).any()
    ):
        # In that mode a single sample is the first element, not the middle.
        kept = x.shape[2:].where(size > 1, 1)
        x = x[:, :, : kept[:1], : kept[1:]]
    return x.apply(layer, size)


def _given(value: Tensor | None) -> Tensor | None:
    """Opset 11 leaves an input out by passing an empty tensor."""
    return value if value is not None and value.info.shape != (0,) else None


@converts("Resize", "Upsample")
def resize(node: OnnxNode) -> Tensor:
    x, modern = node.input(), node.kind == "Resize" and node.version >= 11
    node.choose(
        "mode",
        dict.fromkeys(("nearest", "linear", "bilinear", "cubic") if modern else ("nearest", "linear", "bilinear")),
    )
    scales, sizes = _given(node.parameter("scales", 2 if modern else 1)), _given(node.optional(3))
    listed = node.builder.vector(node.get("axes") or list(range(x.rank)))
    extents, stretches = x.shape.take(listed).cast(_REAL), node.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    axes = [x.axis(axis) for axis in node.get("axes") or range(x.rank)]
    crops = node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    roi = (_given(node.optional(1)) if crops else None) or node.builder.constant([0] * len(axes) + [1] * len(axes))
    starts, ends = (roi.cast(_REAL).reshape(2, len(axes)).take(side) for side in (0, 1))
    if sizes is not None:
        known, unchanged = sizes.value if stretches else None, [x.extents[axis] for axis in axes]
        factors, targets = sizes.cast(_REAL) / extents, sizes
        if not stretches:
            pick = node.choose(
                "keep_aspect_ratio_policy", {"not_larger": ReduceOperation.MIN, "not_smaller": ReduceOperation.MAX}
            )
            factors = factors.reduce(pick).broadcast_to(len(axes))
            targets = (factors * extents + 0.5).floor()
    else:
        scales = (scales or node.input(2)).cast(DataType.FLOAT32)
        known, unchanged = scales.value, [1] * len(axes)
        # In float32, like the scales: 10 * 0.7 is to be 7.
        factors, targets = scales.cast(_REAL), (scales * extents.cast(DataType.FLOAT32)).floor()
    require(known is None or (known.shape == (len(axes),) and (known > 0).all()), f"{known} does not fit {x.info}")
    targets = targets.cast(DataType.INT64)
    changing = [at for at in range(len(axes)) if crops or known is None or known[at] != unchanged[at]]

    interpolates = node["mode"] != "nearest"
    y = x.widened() if interpolates and not x.dtype.is_float else x
    whole_scales = sizes is None and known is not None and bool((known % 1 == 0).all())
    layer = _equivalent_layer(node, whole_scales, whole_scales or (sizes is not None and stretches))
    if layer is not None and x.rank == 4:
        shape = for_every_axis(x, targets, listed, x.shape) if "axes" in node.attributes else targets
        y = _resize_planes(node, y, layer, shape[2:])
        # Computed sizes nearly always keep the batch and the channels, and then the optimizer removes this step.
        if any(axes[at] < 2 for at in changing):
            y = _resize_planes(node, y.transpose(2, 3, 0, 1), layer, shape[:2]).transpose(2, 3, 0, 1)
    else:
        y = y.widened() if interpolates else y
        # Sizes give exact ratios. Scales and regions are meant in float32, where 17 / 1.7 is 10 and not just below it.
        real = _REAL if interpolates or (sizes is not None and not crops) else DataType.FLOAT32
        for at in changing:
            axis = _Axis(*(each.take(at).cast(real) for each in (extents, targets, factors, starts, ends)))
            y = _resample(node, y, axes[at], axis)
    if interpolates and not x.dtype.is_float:
        y = y.round().clip(*x.dtype.limits)
    return y.narrowed(x.dtype)
