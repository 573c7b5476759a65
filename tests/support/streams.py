"""Calls one compiled model with many shapes."""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

import armnn_py as ann
from armnn_py.optimizer import OptimizedNetwork
from tests.support.graphs import assert_close, random_array, run_reference


@contextmanager
def counted_compilations():
    """Gives a counter whose "optimized" grows with each network that is optimized; nothing is built without that."""
    counter, original = Counter(), OptimizedNetwork.__init__

    def counting(*arguments, **named):
        counter["optimized"] += 1
        original(*arguments, **named)

    with mock.patch.object(OptimizedNetwork, "__init__", counting):
        yield counter


def random_extents(count=8, low=0, high=40, symbols=1, seed=0):
    """Tuples of extents: first an ordinary one, then the lowest and the next, then random ones."""
    drawn = np.random.default_rng(seed).integers(low, high, (count, symbols), endpoint=True).tolist()
    first = [(low + high) // 2 + 2 + each for each in range(symbols)]
    return [tuple(each) for each in (first, [low] * symbols, [low + 1] * symbols, *drawn)]


def arrays_for(model, call, rng):
    """The call's arrays, and random ones in place of its shapes."""
    return [
        each if isinstance(each, np.ndarray) else random_array(binding.info.with_shape(each), rng)
        for binding, each in zip(model.inputs, call, strict=True)
    ]


def assert_serves_all(network, calls, backend="CpuAcc", compilations=1, steps=1, tolerance=1e-4, **options):
    """`backend` runs every layer, gives what CpuRef gives at fixed shapes, and compiles in no later call.

    A call lists a shape or an array for each input. Only the first `compilations` calls may compile. Returns the model.
    """
    model, rng = ann.compile(network, backends=[backend], **options), np.random.default_rng(0)
    for number, call in enumerate(calls):
        arrays = arrays_for(model, call, rng)
        with counted_compilations() as counter:
            results = model(*arrays)
        assert number < compilations or not counter, f"call {number} compiled again: {[x.shape for x in arrays]}"
        assert {row.backend for row in model.placement} <= {backend}
        shapes = {binding.name: array.shape for binding, array in zip(model.inputs, arrays, strict=True)}
        assert_close(results, run_reference(network, *arrays, shapes=shapes), steps, tolerance)
    return model
