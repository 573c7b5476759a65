"""The descriptors that place views within a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

from armnn_py.pyarmnn.errors import ArmNnError, check_index
from armnn_py.pyarmnn.tensors import ComparedByValue, TensorShape
from armnn_py.serializer.schema import Record


class _Views(ComparedByValue):
    def __init__(self, numViews: int = 0, numDimensions: int = 4) -> None:
        self._rank = numDimensions if numViews else 0
        self._origins = [[0] * numDimensions for _ in range(numViews)]

    def GetNumViews(self) -> int:
        return len(self._origins)

    def GetNumDimensions(self) -> int:
        return self._rank

    def GetViewOrigin(self, idx: int) -> list[int]:
        return self._get(self._origins, idx)

    def SetViewOriginCoord(self, view: int, coord: int, value: int) -> None:
        self._set(self._origins, view, coord, value)

    def _get(self, table: list[list[int]], view: int) -> list[int]:
        check_index(view, len(table), "view")
        return list(table[view])

    def _set(self, table: list[list[int]], view: int, coord: int, value: int) -> None:
        if view not in range(len(table)) or coord not in range(self._rank):
            raise ArmNnError(f"{len(table)} views of {self._rank} dimensions have no view {view}, dimension {coord}")
        table[view][coord] = value


def _vectors(table: list[list[int]]) -> list[Record]:
    return [{"data": list(row)} for row in table]


class ConcatDescriptor(_Views):
    def __init__(self, numViews: int = 0, numDimensions: int = 4) -> None:
        super().__init__(numViews, numDimensions)
        self._axis = 1

    def GetConcatAxis(self) -> int:
        return self._axis

    def SetConcatAxis(self, concatAxis: int) -> None:
        self._axis = concatAxis

    def to_record(self) -> Record:
        return {"concatAxis": self._axis, "numViews": self.GetNumViews(), "viewOrigins": _vectors(self._origins)}


class SplitterDescriptor(_Views):
    def __init__(self, numViews: int = 0, numDimensions: int = 4) -> None:
        super().__init__(numViews, numDimensions)
        self._sizes = deepcopy(self._origins)

    def GetViewSizes(self, idx: int) -> list[int]:
        return self._get(self._sizes, idx)

    def SetViewSize(self, view: int, coord: int, value: int) -> None:
        self._set(self._sizes, view, coord, value)

    def GetOrigins(self) -> ConcatDescriptor:
        origins = ConcatDescriptor(self.GetNumViews(), self._rank)
        origins._origins = deepcopy(self._origins)
        return origins

    def to_record(self) -> Record:
        return {"origins": self.GetOrigins().to_record(), "viewSizes": _vectors(self._sizes)}


def CreateDescriptorForConcatenation(shapes: Sequence[TensorShape], concatenationDimension: int) -> ConcatDescriptor:
    axis, extents = concatenationDimension, [list(shape) for shape in shapes]
    if len({(len(each), *each[:axis], *each[axis + 1 :]) for each in extents}) != 1 or axis not in range(
        len(extents[0])
    ):
        raise ArmNnError(f"shapes {extents} cannot be joined along dimension {axis}")
    descriptor = ConcatDescriptor(len(extents), len(extents[0]))
    descriptor.SetConcatAxis(axis)
    for view in range(len(extents)):
        descriptor.SetViewOriginCoord(view, axis, sum(each[axis] for each in extents[:view]))
    return descriptor
