"""`Optimize`, with the backends and options that it takes."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from armnn_py import graph
from armnn_py.atomic import write_file
from armnn_py.backends.registry import list_backends
from armnn_py.errors import UnsupportedError
from armnn_py.optimizer import Stage, optimize
from armnn_py.pyarmnn.descriptors import Attributes
from armnn_py.pyarmnn.errors import as_runtime_errors, check_index, check_type
from armnn_py.pyarmnn.network import Bound, INetwork


class BackendId:
    def __init__(self, id: str) -> None:
        self._id = str(id)

    def Get(self) -> str:
        return self._id

    def IsCpuRef(self) -> bool:
        return self._id == "CpuRef"

    def __str__(self) -> str:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BackendId) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)


class IDeviceSpec:
    def GetSupportedBackends(self) -> tuple[BackendId, ...]:
        return tuple(BackendId(status.id) for status in list_backends() if status.unavailable is None)

    def __str__(self) -> str:
        return f"IDeviceSpec {{ supportedBackends: [{', '.join(map(str, self.GetSupportedBackends()))}]}}"


@dataclass(frozen=True)
class BackendOption:
    name: str
    value: Any

    def GetName(self) -> str:
        return self.name


class BackendOptions:
    def __init__(self, backend: BackendId | BackendOptions) -> None:
        self._backend: BackendId = backend._backend if isinstance(backend, BackendOptions) else BackendId(str(backend))
        self._options: list[BackendOption] = list(backend) if isinstance(backend, BackendOptions) else []

    def GetBackendId(self) -> BackendId:
        return self._backend

    def AddOption(self, option: BackendOption) -> None:
        check_type(option, BackendOption, "the option")
        self._options.append(option)

    def GetOptionCount(self) -> int:
        return len(self._options)

    def GetOption(self, idx: int) -> BackendOption:
        check_index(idx, len(self._options), "option")
        return self._options[idx]

    def __getitem__(self, i: int) -> BackendOption:
        return self.GetOption(i)

    def __len__(self) -> int:
        return len(self._options)

    def __iter__(self) -> Iterator[BackendOption]:
        return iter(self._options)


class OptimizerOptions(Attributes):
    m_ReduceFp32ToFp16: bool
    m_ModelOptions: list[BackendOptions]
    defaults: ClassVar = {
        "m_ReduceFp32ToFp16": False,
        "m_Debug": False,
        "m_ReduceFp32ToBf16": False,
        "m_shapeInferenceMethod": 0,
        "m_ImportEnabled": False,
        "m_ModelOptions": [],
        "m_ExportEnabled": False,
    }
    arguments = tuple(defaults)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "m_ModelOptions":
            check_type(value, (list, tuple), name)
            for group in value:
                check_type(group, BackendOptions, f"each of {name}")
        super().__setattr__(name, value)


_WITHOUT_EFFECT = {
    "m_Debug": "`armnn-py compare` shows each layer's results",
    "m_ReduceFp32ToBf16": "there is no bfloat16",
}


class IOptimizedNetwork:
    def __init__(self, bound: Bound, options: dict[str, Any]) -> None:
        self.bound = bound
        self.options = options
        """The keyword arguments for `compile`."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            self.optimized = optimize(bound.network, **options)
        self.messages = [str(warning.message) for warning in caught]

    @as_runtime_errors()
    def SerializeToDot(self, fileName: str | os.PathLike[str]) -> None:
        stages = (stage for stage in self.optimized.stages if isinstance(stage, Stage))
        backends = {layer: stage.backend.id for stage in stages for layer in stage.subgraph.layers}
        numbers = {layer: number for number, layer in enumerate(self.optimized.network.layers)}
        lines = ["digraph Optimized {", "    node [shape=box];"]
        for layer, number in numbers.items():
            lines.append(f"    {number} [label={_label(layer.kind, layer.name, backends.get(layer, ''))}];")
            sources: Iterator[graph.OutputSlot] = filter(None, layer.sources)
            lines += (f"    {numbers[each.layer]} -> {number} [label={_label(str(each.info))}];" for each in sources)
        write_file(fileName, ".dot", ["\n".join([*lines, "}\n"]).encode(errors="replace")])


def _label(*lines: str) -> str:
    return json.dumps("\n".join(filter(None, lines)), ensure_ascii=False)


@as_runtime_errors()
def Optimize(
    network: INetwork,
    backendPreferences: Sequence[BackendId],
    deviceSpec: IDeviceSpec,
    options: OptimizerOptions | None = None,
) -> tuple[IOptimizedNetwork, tuple[str, ...]]:
    """The messages name backends that were skipped, and options that have no effect."""
    check_type(network, INetwork, "the network")
    options = options or OptimizerOptions()
    backends, bound = list(map(str, backendPreferences)), network.to_ours()
    messages = [f"{name} has no effect: {why}" for name, why in _WITHOUT_EFFECT.items() if getattr(options, name)]
    keywords = {"backends": backends, "float16": options.m_ReduceFp32ToFp16}
    keywords |= _backend_keywords(options.m_ModelOptions, backends, messages)
    try:
        optimized = IOptimizedNetwork(bound, keywords)
    except UnsupportedError as error:
        # Arm NN's accelerated backends take other layers than ours, so a script cannot have known to list CpuRef.
        if "CpuRef" in backends:
            raise
        optimized = IOptimizedNetwork(bound, keywords | {"backends": [*backends, "CpuRef"]})
        messages.append(f"CpuRef runs what the preferred backends do not: {error}")
    return optimized, tuple(messages + optimized.messages)


def _backend_keywords(given: Sequence[BackendOptions], backends: Sequence[str], messages: list[str]) -> dict[str, Any]:
    keywords: dict[str, Any] = {"backend_options": {}}
    known = {status.id: status.option_names for status in list_backends()} if given else {}
    for group in given:
        check_type(group, BackendOptions, "each of m_ModelOptions")
        backend = group.GetBackendId().Get()
        for option in group if backend in (*backends, "Global") else ():
            if option.name == "NumberOfThreads":
                keywords["threads"] = option.value or None
            elif option.name in known.get(backend, ()):
                keywords["backend_options"].setdefault(backend, {})[option.name] = option.value
            else:
                messages.append(f"{option.name} has no effect: {backend} has no such option")
    return keywords
