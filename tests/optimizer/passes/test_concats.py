import itertools

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.optimizer.passes import concats, run_passes
from tests.support.rewriting import Sketch, kinds


def test_a_chain_along_one_axis_becomes_one():
    s = Sketch()
    inner = s.add(layers.Concat(1), s.input(2, 3), s.input(2, 0), s.input(2, 1))
    assert s.kinds(s.add(layers.Concat(-1), s.input(2, 2), inner)) == ["Concat"]


@pytest.mark.parametrize(("axis", "read_twice"), [(0, False), (1, True)])
def test_another_axis_or_another_reader_keeps_both(axis, read_twice):
    s = Sketch()
    inner = s.add(layers.Concat(1), s.input(2, 3), s.input(2, 1))
    assert s.kinds(s.add(layers.Concat(axis), s.input(2, 4), inner), *[inner] * read_twice) == ["Concat"] * 2


@pytest.mark.parametrize(("start", "stop"), list(itertools.combinations_with_replacement(range(7), 2)))
def test_a_slice_reads_only_the_parts_that_it_takes(start, stop):
    s = Sketch()
    first, last = s.input(2, 2), s.input(2, 2)
    whole = s.add(layers.Concat(1), first, s.random(2, 2), last)
    network = s.optimized(s.add(layers.Slice(), whole, [0, start], [-1, stop - start]))
    assert [bool(each.output.use_count) for each in network.inputs] == [start < min(stop, 2), max(start, 4) < stop]


def test_a_slice_across_the_axis_stays():
    s = Sketch()
    whole = s.add(layers.Concat(1), s.input(2, 2), s.input(2, 2))
    assert s.kinds(s.add(layers.Slice(), whole, [1, 0], [1, 3])) == ["Concat", "Slice"]


def operands_added(s, output, monkeypatch):
    """How many operands the layers that the passes make have together."""
    s.network.add_output(output)
    operands, add = [], ann.INetwork.add

    def counting(network, descriptor, *sources, **keywords):
        operands.extend(sources)
        return add(network, descriptor, *sources, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(ann.INetwork, "add", counting)
        run_passes(s.network)
    return len(operands)


@pytest.mark.parametrize("through_reshapes", [False, True])
def test_a_long_chain_is_rebuilt_once(through_reshapes, monkeypatch):
    s = Sketch()
    whole = row = s.input(1, 2)
    for _ in range(200):
        whole = s.reshape(s.reshape(whole, -1), -1, 2) if through_reshapes else whole
        whole = s.add(layers.Concat(0), whole, row)
    assert operands_added(s, whole, monkeypatch) < 5 * 200
    assert kinds(s.network) == ["Concat"]


def test_rows_that_are_scattered_one_by_one_are_joined_in_stretches(monkeypatch):
    monkeypatch.setattr(concats, "_MOST_PARTS", 8)
    s = Sketch()
    whole = s.input(60, 2)
    for at in range(60):
        whole = s.add(layers.ScatterNd(), whole, np.array([[at]], np.int32), s.input(1, 2))
    network = s.optimized(whole)
    assert "ScatterNd" not in kinds(network)
    assert 1 < kinds(network).count("Concat") <= 12
