import copy
import pickle
import sys

import networkx
import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.graph import Origin
from tests.support.graphs import assert_close, info, random_inputs, run_reference
from tests.support.random_graphs import DTYPES, random_network

ADD = layers.ElementwiseBinary(layers.BinaryOperation.ADD)
NEG = layers.ElementwiseUnary(layers.UnaryOperation.NEG)


@pytest.fixture
def network():
    return ann.INetwork()


@pytest.fixture
def x(network):
    return network.add_input(info((None, 3)), name="x")


def test_slots_are_wired_by_hand_in_any_order(network, x):
    output, softmax = network.add_output(), network.add(layers.Softmax())
    softmax.outputs[0].connect(output.inputs[0])
    x.connect(softmax.inputs[0])
    assert output.inputs[0].info == info((None, 3))
    assert network.topological_order() == [x.layer, softmax, output]
    assert str(network.copy()) == str(network)


def test_connecting_replaces_and_disconnecting_clears(network, x):
    y, negated = network.add_input(info((2,))), network.add(NEG, x)
    y.connect(negated.inputs[0])
    assert (x.consumers, y.consumers) == ((), negated.inputs)
    with pytest.raises(ann.GraphError, match="does not feed"):
        x.disconnect(negated.inputs[0])
    y.disconnect(negated.inputs[0])
    assert (y.use_count, negated.sources) == (0, (None,))


def test_slots_of_two_networks_do_not_connect(x):
    other = ann.INetwork()
    with pytest.raises(ann.GraphError, match="different networks"):
        other.add(NEG, x)
    assert other.layers == []


def test_a_removed_layer_cannot_be_read(network, x):
    negated = network.add(NEG, x, name="gone")
    network.remove(negated)
    with pytest.raises(ann.GraphError, match=r"'gone'.*removed"):
        network.add_output(negated)


def test_a_slot_connects_only_to_an_input_slot(network, x):
    with pytest.raises(ann.GraphError, match="input slot"):
        x.connect(network.add(NEG))


def test_binding_ids_order_inputs_and_outputs(network):
    late, early = (network.add_input(info(()), binding_id=number) for number in (1000, 7))
    assert network.inputs == [early.layer, late.layer]
    assert network.add_input(info(())).layer.descriptor.binding_id == 1001
    assert network.add_output(late, binding_id=7).descriptor.binding_id == 7
    with pytest.raises(ann.GraphError, match="binding id 7 is taken"):
        network.add_input(info(()), binding_id=7)


def test_inserting_before_one_input_or_after_an_output(network, x):
    total = network.add(ADD, x, x)
    before_one = network.insert(NEG, total.inputs[1])
    after_all = network.insert(layers.Activation(), x)
    assert total.sources == (after_all.output, before_one.output)
    assert (before_one.sources, after_all.sources) == ((after_all.output,), (x,))


def test_a_replacement_keeps_name_origins_stated_type_and_connections(network, x):
    stated, origins = info((None, 3), "int8", 0.5), (Origin("NEG", operator=4),)
    old = network.add(NEG, x, name="step", output=stated, origins=origins)
    output = network.add_output(old)
    new = network.replace(old, layers.Activation())
    assert (new.name, new.origins, new.output.info) == ("step", origins, stated)
    assert (new.sources, output.sources, old in network) == ((x,), (new.output,), False)


def test_a_replacement_that_does_not_fit_changes_nothing(network, x):
    old = network.add(NEG, x, name="step")
    network.add_output(old)
    before = str(network)
    with pytest.raises(ann.GraphError, match="'step'"):
        network.replace(old, layers.Split(2), x, 0)
    with pytest.raises(ann.GraphError, match="'step'"):
        network.replace(old, ADD, x, np.zeros(4, np.float32))
    assert str(network) == before


def test_inference_fills_in_shapes_and_keeps_the_stated_elements(network, x):
    quantize = network.add(layers.Quantize(), x, output=info((9, 3), "uint8", 0.5, 3))
    reshape = network.add(layers.Reshape(), quantize, [-1])
    x.info = info((2, 3))
    network.infer_shapes()
    assert reshape.output.info == info((6,), "uint8", 0.5, 3)


def test_a_cycle_is_named(network, x):
    first = network.add(ADD, x, name="first")
    network.add(NEG, first, name="second").output.connect(first.inputs[1])
    with pytest.raises(ann.GraphError, match="'first' -> 'second' -> 'first'"):
        network.infer_shapes()
    assert '"second"' in str(network)


def test_an_unconnected_slot_is_named(network, x):
    network.add_output(network.add(layers.FullyConnected(), x, name="dense"))
    with pytest.raises(ann.GraphError, match=r"'weights'.* FullyConnected layer 'dense' is not connected"):
        ann.compile(network)


@pytest.mark.parametrize(
    ("sources", "keywords", "complaint"),
    [
        ([np.zeros(4, np.float32)], {}, "do not broadcast"),
        ([1.0, 2.0], {}, "takes 2 inputs, not 3"),
        (["text"], {}, "data type"),
        ([1.0], {"output": [None, None]}, "2 types"),
        ([1.0], {"output": (3,)}, "TensorInfo"),
    ],
)
def test_a_layer_that_does_not_fit_is_named_and_leaves_no_trace(network, x, sources, keywords, complaint):
    with pytest.raises(ann.GraphError, match=f"'sum'.*{complaint}"):
        network.add(ADD, x, *sources, name="sum", **keywords)
    assert (network.layers, x.use_count) == ([x.layer], 0)


def test_a_layer_needs_a_descriptor_not_its_class(network, x):
    with pytest.raises(ann.GraphError, match="descriptor"):
        network.add(layers.Softmax, x)


def test_a_layer_of_several_outputs_is_no_source(network, x):
    with pytest.raises(ann.GraphError, match="'parts' has 3 outputs"):
        network.add(NEG, network.add(layers.Split(3), x, 1, name="parts"))


@pytest.mark.parametrize(
    ("value", "dtype"), [(1.5, "float32"), ([1, 2], "int32"), (True, "bool"), (np.zeros(2), "float64")]
)
def test_a_constant_takes_its_type_from_its_value(network, value, dtype):
    assert network.add_constant(value).info == info(np.shape(value), dtype).as_constant()


def test_a_constant_is_safe_from_its_caller(network):
    values = np.ones(3, np.float32)
    constant = network.add_constant(values)
    values[:] = 7
    assert (constant.value.tolist(), constant.value.flags.writeable) == ([1, 1, 1], False)


@pytest.mark.parametrize(
    ("value", "stated"),
    [([300], info((1,), "int8")), ([0.5], info((1,), "int8", 0.1)), ([1, 2], info((3,))), ([9], info((1,), "int4"))],
)
def test_a_constant_that_does_not_fit_its_type_is_refused(network, value, stated):
    with pytest.raises(ann.GraphError, match="constant"):
        network.add_constant(value, stated)


def test_the_text_form(network, x):
    dense = network.add(
        layers.FullyConnected(), x, network.add_constant(np.ones((4, 3), np.float32), name="w"), name="fc"
    )
    scores = network.add(layers.Softmax(axis=1), dense, name="two\nlines", output=info(None, "uint8", 1 / 256))
    network.add_output(scores, name="y")
    network.add(ADD, None, x, name="loose")
    assert str(network).splitlines() == [
        '%0: float32[?, 3] = Input<binding_id=0>  "x"',
        '%1: float32[4, 3] = Constant  "w"',
        '%2: float32[?, 4] = FullyConnected(%0, %1)  "fc"',
        '%3: uint8[?, 4](scale=0.00390625, zero=0) = Softmax<axis=1>(%2)  "two\\nlines"',
        'Output<binding_id=0>(%3)  "y"',
        '%4: ? = ElementwiseBinary<operation=ADD>(?, %0)  "loose"',
    ]


def test_networkx_gets_an_edge_for_each_connection(network, x):
    total = network.add(ADD, x, x, name="sum")
    network.add_output(total)
    graph = network.to_networkx()
    assert networkx.is_directed_acyclic_graph(graph)
    assert graph.nodes[total] == {"name": "sum", "kind": "ElementwiseBinary"}
    assert list(graph[x.layer][total].values()) == [{"output": 0, "input": index, "info": x.info} for index in (0, 1)]


def test_fusion_joins_names_and_origins_in_the_order_of_the_data(network, x):
    first, second = (network.add(NEG, x, name=name, origins=[Origin(name)]) for name in ("a+b", "b+c"))
    second.absorb(first, second)
    assert (second.name, second.name_parts) == ("a+b+b+c", ("a+b", "b+c"))
    assert second.origins == (Origin("a+b"), Origin("b+c"))


def unpickled(network):
    return pickle.loads(pickle.dumps(network))


@pytest.mark.parametrize("duplicate", [ann.INetwork.copy, copy.deepcopy, unpickled])
@pytest.mark.parametrize("seed", range(4))
def test_a_duplicate_is_equal_and_independent(duplicate, seed):
    original = random_network(seed, DTYPES[seed])
    twin, inputs = duplicate(original), random_inputs(original)
    assert str(twin) == str(original)
    assert_close(run_reference(twin, *inputs), run_reference(original, *inputs), tolerance=0)
    assert not any(layer.output.value.flags.writeable for layer in twin.layers if layer.kind == "Constant")
    twin.remove(twin.outputs[0])
    assert len(original.outputs) == len(twin.outputs) + 1


def test_a_deep_network_is_inferred_printed_and_pickled(network, x):
    depth = 2 * sys.getrecursionlimit()
    chain = [network.add(NEG) for _ in range(depth)]
    for source, layer in zip([x, *(layer.output for layer in chain)], chain, strict=False):
        source.connect(layer.inputs[0])
    assert chain[-1].output.info == x.info
    assert len(str(unpickled(network)).splitlines()) == depth + 1
