"""Functions of one 8- or 16-bit tensor become look-ups in a table that CpuRef fills, so they have its bits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from armnn_py.backends.cpu_ref import evaluate
from armnn_py.backends.lowering.context import Lowering, Table
from armnn_py.backends.lowering.expressions import load, look_up_pattern
from armnn_py.backends.lowering.views import View
from armnn_py.backends.rescaling import has_integer_kernel
from armnn_py.graph import Array, Layer, OutputSlot
from armnn_py.graph.traits import Elementwise


def _store(lowering: Lowering[Any], table: Table) -> None:
    x, result = View.of_slot(table.source), lowering.output().view
    lowering.map(result, look_up_pattern(table.entries, load(x), x.shape))
    lowering.table = table


def is_arithmetic(layer: Layer[Any]) -> bool:
    """Whether it is elementwise, and neither a comparison nor a cast."""
    return bool(layer.trait(Elementwise)) and layer.descriptor.takes_any_type


def tabulate(lowering: Lowering[Any]) -> bool:
    """Lowers a layer of one quantized input, and says whether it was one."""
    source = lowering.layer.inputs[0].producer
    if not has_integer_kernel(source.info):
        return False
    _store(lowering, Table(source, evaluate(lowering.layer, [Table.identity(source).entries])[0]))
    return True


def with_chained_tables(lowerings: Iterable[Lowering[Any]]) -> Iterator[Lowering[Any]]:
    """Extends each table over the layers after it that still depend on its source alone, as in x * sigmoid(x)."""
    tables: dict[OutputSlot | None, Table] = {}
    for lowering in lowerings:
        layer = lowering.layer
        table = next((tables[source] for source in layer.sources if source in tables), None)
        if table is not None and is_arithmetic(layer) and layer.output.info.shape == table.source.info.shape:
            operands = [_entries(slot.producer, table.source, tables) for slot in layer.inputs]
            if has_integer_kernel(layer.output.info) and not any(each is None for each in operands):
                lowering = Lowering(layer, lowering.machine)
                _store(lowering, Table(table.source, evaluate(layer, operands)[0]))
        if lowering.table is not None:
            tables[layer.output] = lowering.table
        yield lowering


def _entries(slot: OutputSlot, source: OutputSlot, tables: dict[OutputSlot | None, Table]) -> Array | None:
    """The slot's value for each bit pattern of `source`, if that alone decides it."""
    if slot is source:
        return Table.identity(source).entries
    if slot.value is not None and slot.value.size == 1:
        return slot.value.reshape(())
    return tables[slot].entries if slot in tables and tables[slot].source is source else None
