"""Files as Arm NN writes them, for what its sample files leave out."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.flatbuffer import encode
from armnn_py.graph import Constant
from armnn_py.serializer.container import write_nodes
from armnn_py.serializer.nodes import ArmnnLayer, Link
from armnn_py.serializer.schema import SCHEMA
from armnn_py.serializer.tensors import write_data, write_info
from tests.support.graphs import assert_close, info, one_layer, run_reference

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5


def type_of(array):
    return info(array.shape, array.dtype.name)


def constant(array):
    return Constant(type_of(array).as_constant(), array)


def graph_of(kind, descriptor, inputs, results, **constants):
    """The root table of a file with one layer."""
    feeds = [ArmnnLayer("Input", f"in{i}", outputs=[type_of(each)], binding_id=i) for i, each in enumerate(inputs)]
    held = {name: constant(array) for name, array in constants.items()}
    node = ArmnnLayer(kind, "layer", descriptor, list(map(Link, feeds)), list(map(type_of, results)), held)
    ends = [ArmnnLayer("Output", f"out{i}", inputs=[Link(node, i)], binding_id=i) for i in range(len(results))]
    return write_nodes([*feeds, node, *ends], old=False)


def load(graph):
    return ann.load(b"".join(encode(SCHEMA, graph)))


def assert_read(kind, descriptor, inputs, results, **constants):
    network = load(graph_of(kind, descriptor, inputs, results, **constants))
    assert_close(run_reference(network, *inputs), results)
    return network


def assert_computes(kind, descriptor, inputs, results, **constants):
    """Also after the network has been written again in Arm NN's own terms."""
    network = assert_read(kind, descriptor, inputs, results, **constants)
    assert_close(run_reference(ann.load(ann.serialize(network, strict=True)), *inputs), results)


def views(*vectors):
    return [{"data": list(vector)} for vector in vectors]


def test_splitter_views_may_overlap_and_leave_gaps():
    descriptor = {"origins": {"viewOrigins": views((0, 1, 1), (1, 0, 0))}, "viewSizes": views((2, 2, 2), (1, 3, 4))}
    assert_computes("Splitter", descriptor, [X], [X[:, 1:, 1:3], X[1:]])


def test_concat_places_its_inputs_by_their_origins():
    assert_computes("Concat", {"viewOrigins": views((0, 0, 1), (0, 0, 0))}, [X[..., 1:], X[..., :1]], [X])


def test_concat_views_may_interlock():
    whole = np.arange(9, dtype=np.float32).reshape(3, 3)
    pinwheel = {(0, 0): (1, 2), (0, 2): (2, 1), (2, 1): (1, 2), (1, 0): (2, 1), (1, 1): (1, 1)}
    parts = [whole[y : y + height, x : x + width] for (y, x), (height, width) in pinwheel.items()]
    assert_computes("Merger", {"viewOrigins": views(*pinwheel)}, parts, [whole])


@pytest.mark.parametrize(
    ("function", "expected"), [("Update", [1, 7, 3, 1]), ("Sub", [1, -5, 3, 3]), ("Max", [1, 7, 3, 4])]
)
def test_scatter_nd(function, expected):
    inputs = [np.float32([1, 2, 3, 4]), np.int32([[1], [3]]), np.float32([7, 1])]
    assert_read("ScatterNd", {"m_Function": function}, inputs, [np.float32(expected)])


def test_scatter_nd_without_an_input_starts_from_zeros():
    inputs = [np.int32([4]), np.int32([[1], [3]]), np.float32([7, 1])]
    assert_read("ScatterNd", {"m_InputEnabled": False}, inputs, [np.float32([0, 7, 0, 1])])


def test_operations_of_the_newest_schema():
    assert_computes("ElementwiseBinary", {"operation": "FloorDiv"}, [X, np.float32([4])], [np.floor(X / 4)])
    gelu = np.float32([-0.15865526, 0, 1.9544997])
    assert_computes("Activation", {"activationFunction": "Gelu"}, [np.float32([-1, 0, 2])], [gelu])


def test_the_adjugate_of_a_singular_matrix():
    matrix, adjugate = np.float32([[1, 2], [2, 4]]), np.float32([[4, -2], [-2, 1]])
    other = np.float32([[1, 0], [3, 5]])
    assert_computes("BatchMatMul", {"adjointY": True}, [other, matrix], [other @ adjugate])


def test_matrices_may_lie_ahead_of_the_channels():
    a, b = X.reshape(1, 2, 3, 4), X.reshape(1, 3, 2, 4)
    product = np.einsum("nikc,nkjc->nijc", a, b)
    assert_computes("BatchMatMul", {"dataLayoutX": "NHWC", "dataLayoutY": "NHWC"}, [a, b], [product])


def test_strides_of_zero_pool_globally():
    descriptor = {"poolType": "Average", "poolHeight": 2, "poolWidth": 3}
    assert_computes("Pooling2d", descriptor, [X[None]], [X.mean((0, 1)).reshape(1, 1, 1, 4)])


def test_the_declared_result_is_a_transposed_convolutions_output_shape():
    grown = np.zeros((1, 3, 3, 1), np.float32)
    grown[0, :2, :2] = 2
    descriptor = {"strideX": 1, "strideY": 1, "dataLayout": "NHWC"}
    ones = np.ones((1, 2, 2, 1), np.float32)
    assert_computes("TransposeConvolution2d", descriptor, [np.float32([[[[2]]]])], [grown], weights=ones)


@pytest.mark.parametrize("on_a_slot", [False, True])
@pytest.mark.parametrize("layout_scheme", [0, 1])
@pytest.mark.parametrize("id_scheme", [0, 1])
def test_every_combination_of_feature_versions(id_scheme, layout_scheme, on_a_slot):
    image, new = X.reshape(1, 2, 4, 3), np.arange(24, dtype=np.float32).reshape(1, 2, 2, 6)
    network = one_layer(layers.DepthwiseConvolution2d(), type_of(image), new)
    stored = new if layout_scheme else new.reshape(2, 2, 3, 2).transpose(3, 2, 0, 1).copy()
    feed = ArmnnLayer("Input", "x", outputs=[type_of(image)], binding_id=40)
    weights = ArmnnLayer("Constant", "w", outputs=[type_of(stored)], constants={"input": constant(stored)})
    descriptor = {"strideX": 1, "strideY": 1, "dataLayout": "NHWC"}
    node = ArmnnLayer("DepthwiseConvolution2d", "d", descriptor, [Link(feed)], [network.outputs[0].inputs[0].info])
    if on_a_slot:
        node.inputs.append(Link(weights))
    else:
        node.constants["weights"] = constant(stored)
    end = ArmnnLayer("Output", "y", inputs=[Link(node)], binding_id=50)
    graph = write_nodes([feed, end, node, *[weights] * on_a_slot], old=False)
    graph["featureVersions"] = {
        "bindingIdsScheme": id_scheme,
        "weightsLayoutScheme": layout_scheme,
        "constantTensorsAsInputs": int(on_a_slot),
    }
    loaded = load(graph if id_scheme else graph | {"inputIds": [0], "outputIds": [1]})
    assert [layer.descriptor.binding_id for layer in (*loaded.inputs, *loaded.outputs)] == [40, 50]
    assert_close(run_reference(loaded, image), run_reference(network, image))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({}, info((), "float16")),
        ({"dimensions": [2], "dataType": "QAsymmU8"}, info((2,), "uint8", 1.0)),
        ({"dimensions": [2], "dataType": "QuantisedSymm16", "quantizationScale": 0.5}, info((2,), "int16", 0.5)),
        ({"dimensions": [2], "dataType": "QAsymmS8", "quantizationOffset": -3}, info((2,), "int8", 1.0, -3)),
        (
            {"dimensions": [1, 2], "dataType": "QSymmS8", "quantizationScales": [0.5, 2], "quantizationDim": 1},
            info((1, 2), "int8", [0.5, 2], axis=1),
        ),
        ({"dimensions": [1], "dataType": "Signed32", "dimensionality": 2}, info((), "int32")),
        ({"dataType": "Float32", "dimensionality": 0}, info(None)),
        ({"dimensions": [0, 3], "dataType": "Boolean", "dimensionSpecificity": [False, True]}, info((None, 3), "bool")),
        ({"dimensions": [2], "dataType": "Signed64", "isConstant": True}, info((2,), "int64").as_constant()),
    ],
)
def test_all_fields_of_a_tensor_info_and_their_defaults(record, expected):
    graph = write_nodes([ArmnnLayer("Input", "x", outputs=[info(())])], old=False)
    graph["layers"][0]["layer"][1]["base"]["base"]["outputSlots"][0]["tensorInfo"] = record
    network = load(graph)
    assert network.inputs[0].output.info == expected
    graph["layers"][0]["layer"][1]["base"]["base"]["outputSlots"][0]["tensorInfo"] = write_info(expected)
    assert load(graph).inputs[0].output.info == expected


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.filterwarnings("ignore:Arm NN 23.08 reads the network")
def test_a_merge_gives_the_branch_that_its_switch_chose(swapped):
    x, predicate = (ArmnnLayer("Input", name, outputs=[info((n,))], binding_id=n) for name, n in (("x", 2), ("p", 3)))
    switch = ArmnnLayer("Switch", "switch", inputs=[Link(x), Link(predicate)], outputs=[info((2,))] * 2)
    lift = ArmnnLayer(
        "Activation", "lift", {"activationFunction": "Linear", "a": 1, "b": 10}, [Link(switch, 1)], [info((2,))]
    )
    merge = ArmnnLayer(
        "Merge", "merge", inputs=[Link(switch), Link(lift)][:: -1 if swapped else 1], outputs=[info((2,))]
    )
    network = load(
        write_nodes([x, predicate, switch, lift, merge, ArmnnLayer("Output", "y", inputs=[Link(merge)])], False)
    )
    for each in (network, ann.load(ann.serialize(network, strict=True))):
        assert run_reference(each, np.float32([1, 2]), np.float32([0, 0, 0]))[0].tolist() == [1, 2]
        assert run_reference(each, np.float32([1, 2]), np.float32([1, 1, 1]))[0].tolist() == [11, 12]


def test_an_output_that_the_id_list_leaves_out_is_not_created():
    graph = graph_of("Switch", {}, [X, X], [X, X]) | {"outputIds": [1]}
    assert [layer.name for layer in load(graph).outputs] == ["out1"]


def _base(graph):
    return graph["layers"][1]["layer"][1]["base"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: _base(g)["inputSlots"][0].update(connection=(9, 0)), "'layer': input 0 reads layer 9"),
        (lambda g: _base(g)["inputSlots"][0].update(connection=(0, 1)), "'layer'.*output 1 of Input layer 'in0'"),
        (lambda g: _base(g)["inputSlots"][0].update(connection=(1, 0)), "'layer' is part of a cycle"),
        (lambda g: _base(g)["inputSlots"][0].update(index=4), r"'layer': its slots are numbered \[4\]"),
        (lambda g: _base(g).update(index=0), "two layers have the same index"),
        (lambda g: _base(g)["outputSlots"][0].update(tensorInfo=write_info(info((5,)))), r"'layer'.*shape \[5\]"),
        (lambda g: g.update(inputIds=[3]), "lists input 3"),
        (lambda g: g["featureVersions"].update(weightsLayoutScheme=2), "weightsLayoutScheme 2"),
        (lambda g: g["layers"][1]["layer"][1]["weights"].update(data=write_data(X[0, 0])), "'layer'.*needs 48 bytes"),
        (lambda g: g["layers"][1]["layer"][1].update(weights=None), "'layer': it lacks its weights"),
    ],
)
def test_a_wrong_index_or_size_is_named(damage, message):
    graph = graph_of("FullyConnected", {"transposeWeightsMatrix": True}, [X[0]], [X[0, :, :3]], weights=X[0])
    damage(graph)
    with pytest.raises(ann.FormatError, match=message):
        load(graph)
