"""Converts a model, and answers a driver's question: which of its operations can these backends run?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from armnn_py import runtime
from armnn_py.converters.conversion_data import ConversionData
from armnn_py.converters.nnapi.json_form import from_json
from armnn_py.converters.nnapi.model import Model, memory_of
from armnn_py.converters.nnapi.subgraph import SubgraphConversion
from armnn_py.errors import ArgumentError, Error, FormatError
from armnn_py.forking import cached_property
from armnn_py.graph import Constant, INetwork, Layer
from armnn_py.graph.limits import check_limit
from armnn_py.layers.control import reshaped
from armnn_py.optimizer import DEFAULT_BACKENDS, BackendChoice, OptimizerOptions, open_backends
from armnn_py.optimizer.assignment import offer
from armnn_py.optimizer.open_network import nominal_shapes
from armnn_py.optimizer.passes import run_passes


@dataclass(frozen=True)
class OperationSupport:
    """The verdict on one operation."""

    name: str
    """As in a placement: the type and the index, such as CONV_2D:3."""
    reason: str | None
    """Why it cannot be converted, or why each backend declines it. None if it is supported."""

    @property
    def supported(self) -> bool:
        return self.reason is None


class ModelToINetworkTransformer:
    """Converts a model operation by operation, carrying on past those that it cannot convert.

    A model whose records are at fault, such as one with a location outside its pool, raises `FormatError`.
    """

    def __init__(self, backends: Sequence[str], model: Model) -> None:
        if not isinstance(model, Model):
            raise ArgumentError(f"expected an NNAPI Model, not {type(model).__name__}")
        self.model = model
        self._options = OptimizerOptions(backends=backends)
        self.data = ConversionData(self._options.backends, memory_pools=list(map(memory_of, model.pools)))
        self._referenced: dict[int, SubgraphConversion] = {}
        self._enclosing: list[int] = []
        self._main = SubgraphConversion(model, 0, self.data, self._referenced_network)
        _remove_unread_constants(self.data.network)

    @property
    def network(self) -> INetwork:
        """The converted model, whatever the backends say. One error lists the operations that were not converted."""
        return self._main.network

    @property
    def dynamic_inputs_encountered(self) -> bool:
        """Whether an operation reads a tensor whose shape is not known before a call."""
        return self.data.dynamic_inputs_encountered

    @cached_property
    def support(self) -> list[OperationSupport]:
        """A verdict for each operation of the main subgraph."""
        reasons: dict[int | None, str] = {index: str(error) for index, error in self._main.failures.items()}
        for layer, reason in _refusals(self.data.network, open_backends(self._options)):
            for origin in layer.origins:
                reasons.setdefault(origin.operator, reason)
        operations = enumerate(self.model.operations)
        return [OperationSupport(f"{operation.name}:{index}", reasons.get(index)) for index, operation in operations]

    def is_operation_supported(self, index: int) -> bool:
        if index not in range(len(self.support)):
            raise ArgumentError(f"there is no operation {index}; the model has {len(self.support)}")
        return self.support[index].supported

    def compile(self, **options: Any) -> runtime.Model:
        """`ann.compile` for these backends. A relaxed model gets `float16=True` unless told otherwise."""
        options.setdefault("float16", self.model.relax_computation_float32_to_float16)
        return runtime.compile(self.network, self._options.backends, **options)

    def _referenced_network(self, index: int) -> INetwork:
        if index not in range(len(self.model.referenced)):
            raise FormatError(f"there is no referenced subgraph {index}; the model has {len(self.model.referenced)}")
        if index in self._enclosing:
            raise FormatError(f"referenced subgraph {index} runs itself")
        check_limit("nesting", len(self._enclosing) + 1, f"referenced subgraph {index}")
        self._enclosing.append(index)
        try:
            if index not in self._referenced:
                data = ConversionData(self.data.backends, memory_pools=self.data.memory_pools)
                subgraph = self.model.referenced[index]
                self._referenced[index] = SubgraphConversion(subgraph, index + 1, data, self._referenced_network)
                _remove_unread_constants(data.network)
            return self._referenced[index].network
        except Error as error:
            raise type(error)(f"in referenced subgraph {index}: {str(error).splitlines()[0]}") from None
        finally:
            self._enclosing.pop()


def convert(content: bytes) -> INetwork:
    """The network of a model in its JSON form."""
    return ModelToINetworkTransformer(DEFAULT_BACKENDS, from_json(content)).network


def _remove_unread_constants(network: INetwork) -> None:
    """Scalar operands mostly end up as parameters of layers."""
    for layer in network.layers_of(Constant):
        if not layer.output.use_count:
            network.remove(layer)


def _refusals(network: INetwork, backends: BackendChoice) -> Iterator[tuple[Layer[Any], str]]:
    """The layers that no backend takes, in the form in which the optimizer would offer them."""
    # An unknown extent counts as 1, as in a placement. Where that does not fit, the layers are offered as they are.
    with suppress(Error):
        rewritten = reshaped(network, nominal_shapes(network))
        run_passes(rewritten)
        network = rewritten
    for layer in network.topological_order():
        if layer.descriptor.children:
            for child in layer.descriptor.children:
                yield from ((layer, f"{inner}: {reason}") for inner, reason in _refusals(child, backends))
        elif layer.descriptor.computes and isinstance(declined := offer(layer, backends, {}), dict):
            yield layer, "; ".join(f"{backend}: {reason}" for backend, reason in declined.items())
