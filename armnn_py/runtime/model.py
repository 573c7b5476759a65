"""`compile`, and the callable model that it returns."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from armnn_py.backends import RunControl
from armnn_py.errors import ArgumentError, ExecutionError, GraphError, LimitError
from armnn_py.forking import delays_forks, lock
from armnn_py.graph import Array, INetwork, Shape, State, TensorInfo, format_shape
from armnn_py.graph.network import checked_network
from armnn_py.graph.symbols import Values, substituted
from armnn_py.layers.control import argument_slots, result_types
from armnn_py.optimizer import OpenNetwork, OptimizedNetwork, OptimizerOptions, PlacementRow, open_backends
from armnn_py.optimizer.open_network import with_input_shapes
from armnn_py.optimizer.signature import Shapes
from armnn_py.runtime.arguments import Binding, check_names, checked_or_handle, in_order
from armnn_py.runtime.context import CompileOptions, Context
from armnn_py.runtime.executable import build, states, updates
from armnn_py.runtime.telemetry import TelemetrySettings, TelemetrySource
from armnn_py.runtime.variants import Variant, Variants

Types: TypeAlias = tuple[Any, ...]
"""The shape and the NumPy type of each input, and then of each state."""

_RECENT_CALLS = 256


class Model:
    """A compiled network. Call it with arrays, by position or by name, from any number of threads."""

    def __init__(self, network: INetwork, options: CompileOptions, context: Context | None = None) -> None:
        self._defaults = defaults = network.defaults
        self._network = network = with_input_shapes(network, options.shapes)
        network.defaults = defaults
        self._options = options
        self._context = context or Context(open_backends(options), options.profiler)
        self._initial = {layer.descriptor.key: layer.descriptor.initial for layer in network.layers_of(State)}
        self._state_keys, self._update_keys = tuple(states(network)), tuple(updates(network))
        _check_updates(network)
        for key, initial in self._initial.items():
            self._context.state.setdefault(key, initial)
        self._compiling = lock()
        self._open = OpenNetwork.of(network, options, self._context.backends, self._context.constants)
        self._variants = Variants(self._open, partial(build, telemetry=self._context.telemetry), options.kept_shapes)
        self._recent: dict[Types, tuple[Variant, Values]] = {}
        self._latest: Variant | None = None

        self.inputs = tuple(Binding(each.name, each.descriptor.binding_id, each.output.info) for each in network.inputs)
        first_id = max((binding.binding_id for binding in self.inputs), default=-1) + 1
        optional = enumerate(defaults.types.items() if defaults else (), first_id)
        self.optional_inputs = tuple(Binding(name, binding_id, info) for binding_id, (name, info) in optional)
        self._dtypes = [binding.info.dtype.numpy for binding in self.inputs]
        self._wider: dict[tuple[str, ...], Model] = {}
        self._fixed = all(slot.info.is_static for slot in argument_slots(network))
        if self._fixed:
            given = [binding.info.static_shape for binding in self.inputs]
            self._latest, _ = self._compile([*given, *(self._initial[key].shape for key in self._state_keys)])
            # Folding has worked out the shapes that inference alone leaves open.
            network = self._latest.optimized.network
        else:
            self._open.check_placeable()
        self.outputs = tuple(
            Binding(layer.name, layer.descriptor.binding_id, info.with_shape(info.shape))
            for layer, info in zip(network.outputs, result_types(network), strict=True)
        )

    def __call__(self, /, *arrays: Any, **named: Any) -> tuple[Array, ...]:
        if named or len(arrays) != len(self.inputs):
            if given := tuple(binding.name for binding in self.optional_inputs if binding.name in named):
                wider = self._taking(given)
                results = wider(*arrays, **named)
                self._latest = wider._latest
                return results
            arrays = in_order(self.inputs, arrays, named)
        context = self._context
        control = context.control
        if not self._state_keys:
            return self._run(arrays, control)
        with context.turn:
            results = self._run((*arrays, *map(context.state.get, self._state_keys)), control)
            context.state.update(zip(self._update_keys, results[len(self.outputs) :]))  # noqa: B905
        return results[: len(self.outputs)]

    @delays_forks
    def _taking(self, given: tuple[str, ...]) -> Model:
        """The model that takes these optional inputs too. It shares this one's state."""
        assert self._defaults is not None
        with self._compiling:
            wider = self._wider.pop(given, None)
            if wider is None:
                wider = Model(self._defaults.network_taking(given), self._options, self._context)
                if len(self._wider) == self._options.kept_shapes:
                    del self._wider[next(iter(self._wider))]
            self._wider[given] = wider
            return wider

    def _run(self, arrays: Sequence[Any], control: RunControl) -> tuple[Array, ...]:
        # Arrays like those of an earlier call need no further checks; small models feel every microsecond here.
        found = self._recent.get(types := _types(arrays))
        if found is None:
            arrays, found = self._look_up(arrays, types)
        variant, extents = found
        if variant is not self._latest:
            self._latest = variant
            self._variants.use(variant)
        if extents:
            control = RunControl(control.cancel_flag, control.observer, extents)
        try:
            results = tuple(variant.run(arrays, control))
        except MemoryError as error:
            raise LimitError(f"there is not enough memory to run the model: {error}") from None
        # A run of one step has no moment at which a workload must look.
        control.raise_if_cancelled()
        return results

    def _look_up(self, arrays: Sequence[Any], types: Types) -> tuple[Sequence[Any], tuple[Variant, Values]]:
        """The arrays as a run takes them, and what runs them."""
        before, found = self._variants.kept, None
        if None not in types and all(map(operator.is_, map(operator.itemgetter(1), types), self._dtypes)):
            # A variant admits only shapes that the inputs take.
            found = self._variants.find([shape for shape, _ in types])
        if found is None:
            arrays = (*map(checked_or_handle, self.inputs, arrays), *arrays[len(self.inputs) :])
            types = tuple([(array.shape, array.dtype) for array in arrays])
            found = self._recent.get(types) or self._compile([shape for shape, _ in types])
            if not found[0].optimized.uses_devices:
                arrays = [np.asarray(array) for array in arrays]
        if self._variants.kept is not before or len(self._recent) >= _RECENT_CALLS:
            self._recent = {}
        self._recent[types] = found
        return arrays, found

    def _compile(self, shapes: Shapes) -> tuple[Variant, Values]:
        check_names(self.inputs, shapes)
        try:
            return self._variants.find_or_compile(shapes)
        except GraphError as error:
            if self._fixed:
                raise
            named = zip(self.inputs, shapes, strict=False)
            given = ", ".join(f"{binding.name!r} {format_shape(shape)}" for binding, shape in named)
            raise ArgumentError(f"inputs of shapes {given} do not fit the model: {error}") from None

    @delays_forks
    def result_shapes(self, shapes: Shapes) -> list[Shape]:
        """What a call with inputs of these shapes would give. Such a call then has nothing to compile."""
        kept = (
            slot.info.static_shape if slot.info.is_static else self._context.state[key].shape
            for key, slot in states(self._network).items()
        )
        variant, extents = self._compile([*shapes, *kept])
        self._latest = variant
        return [
            info.shape and tuple(None if each is None else substituted(each, extents) for each in info.shape)
            for info in result_types(variant.optimized.network)
        ]

    @property
    def optimized(self) -> OptimizedNetwork:
        """The network as it ran in the latest call. Before the first, unknown extents count as 1 if that fits."""
        if self._latest is not None:
            return self._latest.optimized
        try:
            return self._open.nominal()
        except (GraphError, ExecutionError):
            return self._open.optimized_as([binding.info.shape for binding in self.inputs])

    @property
    def placement(self) -> list[PlacementRow]:
        """Where each layer of `optimized` runs."""
        return self.optimized.placement

    def show(self, level: str) -> str:
        """The text of one level of `optimized`, such as "kernels"."""
        return self.optimized.show(level)

    @property
    def state(self) -> dict[str, Array]:
        """A copy of each variable and recurrent cell, by key."""
        with self._context.turn:
            return {key: self._context.state[key].copy() for key in self._state_keys}

    def reset_state(self) -> None:
        """Returns variables and recurrent cells to their initial values."""
        with self._context.turn:
            self._context.state.update(self._initial)

    def cancel(self) -> None:
        """Stops the calls in flight at their next step. They raise `CancelledError` and leave the state as it was."""
        self._context.cancel()

    def __reduce__(self) -> tuple[Any, ...]:
        """A model pickles as its network, options and state, and compiles again where it lands."""
        return Model, (self._network, replace(self._options, profiler=None)), self.state

    def __setstate__(self, state: dict[str, Array]) -> None:
        self._context.state.update(state)


def _types(arrays: Sequence[Any]) -> Types:
    return tuple([(array.shape, array.dtype) if type(array) is np.ndarray else None for array in arrays])


def _check_updates(network: INetwork) -> None:
    kept: dict[str, TensorInfo] = {key: slot.info for key, slot in states(network).items()}
    for key, slot in updates(network).items():
        if key not in kept:
            raise GraphError(f"there is an update for a state called {key!r}, but no such state")
        if slot.info.dtype is not kept[key].dtype:
            raise GraphError(f"state {key!r} is {kept[key]}, but its update is {slot.info}")


@delays_forks
def compile(network: INetwork, backends: Sequence[str] | None = None, **options: Any) -> Model:
    """Optimizes a network and loads it on the first of `backends` that takes each layer.

    The options are those of `CompileOptions`.
    """
    chosen = CompileOptions.from_keywords(backends, options)
    if chosen.profiler is not None:
        settings = {each.name: getattr(chosen, each.name) for each in fields(OptimizerOptions)}
        chosen.profiler.report_settings("compile", TelemetrySettings(TelemetrySource.INTERPRETER, settings))
    return Model(checked_network(network), chosen)
