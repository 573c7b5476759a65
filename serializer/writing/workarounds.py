"""Further layers that steer a release round the faults of its reader and its optimizer. They change no value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from armnn_py.errors import UnsupportedError
from armnn_py.graph import Constant, DataType, TensorInfo
from armnn_py.serializer.nodes import ArmnnLayer, Link
from armnn_py.serializer.writing.releases import Fault, Release

_FOLDED_INTO = ("Convolution2d", "DepthwiseConvolution2d")
"""Those into whose weights and padding Arm NN's optimizer folds their neighbours."""
_Readers: TypeAlias = Mapping[ArmnnLayer, Sequence[ArmnnLayer]]


def with_workarounds(nodes: Sequence[ArmnnLayer], release: Release) -> list[ArmnnLayer]:
    nodes = _with_barriers(_without_scalars(nodes, release), release)
    nodes = _with_first_slots(nodes)
    return _with_splitters(nodes, release) if Fault.OUTPUT_TYPE_FROM_WRONG_SLOT in release.faults else nodes


def _type_of(link: Link) -> TensorInfo:
    return link.node.outputs[link.slot] or TensorInfo(None)


def _reshaped(link: Link, info: TensorInfo, purpose: str) -> ArmnnLayer:
    target = {"targetShape": list(info.static_shape or (1,))}
    return ArmnnLayer("Reshape", f"{link.node.name}:{purpose}", target, [link], [info])


def _without_scalars(nodes: Sequence[ArmnnLayer], release: Release) -> list[ArmnnLayer]:
    """Arm NN computes with vectors of one element. A scalar is safe only as an input or output next to a Reshape."""
    slots = [Link(node, slot) for node in nodes for slot in range(len(node.outputs))]
    scalars = dict.fromkeys(link for link in slots if _type_of(link).shape == ())
    binds_scalars = Fault.NO_SCALAR_BINDINGS not in release.faults
    vectors: dict[Link, Link] = {}
    added = []
    for link in scalars:
        vector = _type_of(link).with_shape((1,))
        if link.node.kind == "Input" and binds_scalars:
            added.append(_reshaped(link, vector, "vector"))
            vectors[link] = Link(added[-1])
        else:
            link.node.outputs[link.slot] = vector
    for node in nodes:
        node.constants = {name: _as_vector(constant) for name, constant in node.constants.items()}
        if node.kind != "Output":
            node.inputs = [vectors.get(link, link) for link in node.inputs]
        elif binds_scalars and (link := node.inputs[0]) in scalars and link not in vectors:
            added.append(_reshaped(link, _type_of(link).with_shape(()), "scalar"))
            node.inputs = [Link(added[-1])]
    return [*nodes, *added]


def _as_vector(constant: Constant) -> Constant:
    if constant.info.shape != ():
        return constant
    return Constant(replace(constant.info, shape=(1,)), constant.value.reshape(1))


def _owns_weights(convolution: ArmnnLayer, readers: _Readers) -> bool:
    return all(link.node.kind == "Constant" and len(readers[link.node]) == 1 for link in convolution.inputs[1:])


def _is_pad(producer: ArmnnLayer, reader: ArmnnLayer, readers: _Readers) -> bool:
    """20.08 folds a Pad into the convolution behind it, whatever its fill and axes."""
    return producer.kind == "Pad"


def _is_pad_unfit_to_fold(producer: ArmnnLayer, reader: ArmnnLayer, readers: _Readers) -> bool:
    """The fold takes padded weights for padded data, and finds weights only in a layer's first output.

    A pooling window that lies wholly in folded padding gives 0, whatever the fill.
    """
    if producer.kind != "Pad":
        return False
    if reader.kind in _FOLDED_INTO:
        return any(link.node is producer or link.slot for link in reader.inputs[1:])
    return reader.kind == "Pooling2d"


def _is_dequantize_unfit_to_fold(producer: ArmnnLayer, reader: ArmnnLayer, readers: _Readers) -> bool:
    """The fold overwrites the constant. It gives zeros except from int8 to float32, and permutes NCHW weights."""
    if (producer.kind, reader.kind) != ("Constant", "Dequantize"):
        return False
    types = _type_of(Link(producer)).dtype, _type_of(Link(reader)).dtype
    is_private = len(readers[producer]) == len(readers[reader]) == 1
    is_permuted = any(each.descriptor.get("dataLayout") == "NCHW" for each in readers[reader])
    return types != (DataType.INT8, DataType.FLOAT32) or not is_private or is_permuted


def _is_normalization_unfit_to_fold(producer: ArmnnLayer, reader: ArmnnLayer, readers: _Readers) -> bool:
    """The fold overwrites weights and bias, taking them for constants. It ignores the layout and rounds to float16."""
    if producer.kind not in _FOLDED_INTO or reader.kind != "BatchNormalization":
        return False
    alike = producer.descriptor["dataLayout"] == reader.descriptor["dataLayout"]
    return not (alike and _owns_weights(producer, readers) and _type_of(Link(producer)).dtype is DataType.FLOAT32)


_MISFOLDED: dict[Fault, Callable[[ArmnnLayer, ArmnnLayer, _Readers], bool]] = {
    Fault.FOLDS_ANY_PAD: _is_pad,
    Fault.FOLDS_PAD_CARELESSLY: _is_pad_unfit_to_fold,
    Fault.FOLDS_DEQUANTIZE_CARELESSLY: _is_dequantize_unfit_to_fold,
    Fault.FOLDS_BATCH_NORMALIZATION_CARELESSLY: _is_normalization_unfit_to_fold,
}


def _with_barriers(nodes: Sequence[ArmnnLayer], release: Release) -> list[ArmnnLayer]:
    """A Reshape to the same shape keeps apart two layers that the optimizer would wrongly make one."""
    readers = defaultdict(list)
    for node in nodes:
        for link in node.inputs:
            readers[link.node].append(node)
    tests = [test for fault, test in _MISFOLDED.items() if fault in release.faults]
    barriers: dict[Link, ArmnnLayer] = {}
    for node in nodes:
        misfolded = [link for link in node.inputs if any(test(link.node, node, readers) for test in tests)]
        for link in misfolded:
            if link not in barriers and _type_of(link).is_static:
                barriers[link] = _reshaped(link, _type_of(link), "barrier")
        node.inputs = [Link(barriers[link]) if link in misfolded and link in barriers else link for link in node.inputs]
    return [*nodes, *barriers.values()]


def _copies(link: Link, count: int, name: str) -> ArmnnLayer:
    """A Splitter whose every view is the whole tensor."""
    info = _type_of(link)
    shape = list(info.static_shape)
    origins = {"numViews": count, "numDimensions": len(shape), "viewOrigins": [{"data": [0] * len(shape)}] * count}
    views = {"origins": origins, "viewSizes": [{"data": shape}] * count}
    return ArmnnLayer("Splitter", f"{name}:views", views, [link], [info] * count)


def _is_misread(link: Link, reader: ArmnnLayer) -> bool:
    """Every release reads a Stack's shapes and a Reshape's elements off the first output of the layer that feeds it."""
    actual, first = _type_of(link), _type_of(Link(link.node))
    if reader.kind == "Stack":
        return actual.shape != first.shape
    return reader.kind == "Reshape" and not actual.same_elements(first)


def _with_first_slots(nodes: Sequence[ArmnnLayer]) -> list[ArmnnLayer]:
    copies = []
    for node in nodes:
        for index, link in enumerate(node.inputs):
            if _is_misread(link, node) and _type_of(link).is_static:
                copies.append(_copies(link, 1, node.name))
                node.inputs[index] = Link(copies[-1])
    return [*nodes, *copies]


def _with_splitters(nodes: Sequence[ArmnnLayer], release: Release) -> list[ArmnnLayer]:
    """The outputs come last, in the order to list them in."""
    # A Splitter takes neither integers nor booleans, but the first output needs none.
    outputs = [node for node in nodes if node.kind == "Output"]
    outputs.sort(key=lambda output: _type_of(output.inputs[0]).dtype not in release.takers)
    splitters = [splitter for place, output in enumerate(outputs) if (splitter := _splitter(output, place, release))]
    return [*(node for node in nodes if node.kind != "Output"), *splitters, *outputs]


def _splitter(output: ArmnnLayer, place: int, release: Release) -> ArmnnLayer | None:
    """The reader looks the type of output k up in slot k of the layer that feeds it, which must exist and agree."""
    (link,) = output.inputs
    info = _type_of(link)
    if link.node.outputs[place : place + 1] == [info]:
        return None
    if info.dtype in release.takers:
        reason = "only one output can be integer or bool"
        raise UnsupportedError(f"{output} cannot be written for Arm NN {release.name}: {reason}")
    splitter = _copies(link, place + 1, output.name)
    output.inputs = [Link(splitter, place)]
    return splitter
