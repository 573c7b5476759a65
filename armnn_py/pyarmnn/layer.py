"""The layers of a network that is being built, and their slots."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from armnn_py.pyarmnn.errors import ArmNnError, check_index, check_type
from armnn_py.pyarmnn.tensors import TensorInfo
from armnn_py.serializer.nodes import ArmnnLayer

_guids = itertools.count(1)


class IInputSlot:
    def __init__(self, layer: IConnectableLayer) -> None:
        self.layer = layer
        self._source: IOutputSlot | None = None

    def GetConnection(self) -> IOutputSlot | None:
        return self._source


class IOutputSlot:
    def __init__(self, layer: IConnectableLayer, index: int) -> None:
        self.layer = layer
        self._index = index
        self._consumers: list[IInputSlot] = []
        self._info: TensorInfo | None = None

    def Connect(self, destination: IInputSlot) -> int:
        check_type(destination, IInputSlot, "the destination")
        if destination._source is not None:
            raise ArmNnError(f"that input of {destination.layer.node} is connected already")
        destination._source = self
        self._consumers.append(destination)
        return len(self._consumers) - 1

    def Disconnect(self, slot: IInputSlot) -> None:
        if slot in self._consumers:
            self._consumers.remove(slot)
            slot._source = None

    def GetNumConnections(self) -> int:
        return len(self._consumers)

    def GetConnection(self, index: int) -> IInputSlot:
        check_index(index, len(self._consumers), "connection")
        return self._consumers[index]

    def SetTensorInfo(self, tensorInfo: TensorInfo) -> None:
        check_type(tensorInfo, TensorInfo, "the tensor info")
        self._info = TensorInfo(tensorInfo)

    def GetTensorInfo(self) -> TensorInfo:
        return self._info or TensorInfo()

    def IsTensorInfoSet(self) -> bool:
        return self._info is not None

    def CalculateIndexOnOwner(self) -> int:
        return self._index

    def GetOwningLayerGuid(self) -> int:
        return self.layer.GetGuid()

    def __getitem__(self, index: int) -> IInputSlot:
        return self.GetConnection(index)

    def __len__(self) -> int:
        return len(self._consumers)

    def __iter__(self) -> Iterator[IInputSlot]:
        return iter(self._consumers)


class IConnectableLayer:
    def __init__(self, node: ArmnnLayer, input_count: int, output_count: int) -> None:
        self.node = node
        """The layer, but for its connections and output types."""
        self.inputs = [IInputSlot(self) for _ in range(input_count)]
        self.outputs = [IOutputSlot(self, index) for index in range(output_count)]
        self._guid = next(_guids)

    def GetName(self) -> str:
        return self.node.name

    def GetGuid(self) -> int:
        return self._guid

    def GetNumInputSlots(self) -> int:
        return len(self.inputs)

    def GetNumOutputSlots(self) -> int:
        return len(self.outputs)

    def GetInputSlot(self, index: int) -> IInputSlot:
        check_index(index, len(self.inputs), "input slot")
        return self.inputs[index]

    def GetOutputSlot(self, index: int) -> IOutputSlot:
        check_index(index, len(self.outputs), "output slot")
        return self.outputs[index]
