"""The object file: an image's code and data behind its C functions."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

import numpy as np

from armnn_py.backends.cpu_acc.driver import Call
from armnn_py.backends.cpu_acc.image import Image
from armnn_py.backends.cpu_acc.jit import ALIGNMENT, parse, target_machine
from armnn_py.backends.cpu_acc.store import ConstantStore
from armnn_py.backends.lowering.views import View
from armnn_py.backends.memory import aligned
from armnn_py.export.evaluating import BAD_ARENA, evaluate_function, patch_function
from armnn_py.export.extents import Domain
from armnn_py.export.interface import Interface
from armnn_py.graph import Array
from armnn_py.graph.symbols import is_symbolic


class Entry:
    """With extents, the arena also holds the table of steps, after all that the image can need."""

    def __init__(self, name: str, image: Image, interface: Interface, domain: Domain) -> None:
        self._name, self._image, self._interface, self._domain = name, image, interface, domain
        self._constants = image.constants(ConstantStore())
        self._steps, self._bounds = image.table(self._constants)
        self._steps_vary = any(map(is_symbolic, self._steps))
        self._steps_offset = self.arena_size = domain.largest(image.arena_size)
        if self._steps_vary:
            self._steps_offset = aligned(self.arena_size, ALIGNMENT)
            self.arena_size = self._steps_offset + aligned(8 * len(self._steps), ALIGNMENT)
        self._definitions: list[str] = []
        self._expressions: dict[int, int] = {}
        """Where `evaluate` stores each, after the status."""

    def object_file(self) -> bytes:
        cpu = self._image.target.cpu
        module = parse("\n".join([self._image.source(), *self._source()]), cpu)
        # Only what the header declares is visible, so that any number of models link into one program.
        module.get_function("run").linkage = "internal"
        module.name = self._name
        module.verify()
        return bytes(target_machine(cpu).emit_object(module))

    def _source(self) -> Iterator[str]:
        yield f"define i64 @{self._name}_arena_size() nounwind {{\n  ret i64 {self.arena_size}\n}}"
        run = [*self._check_arena(), *self._copy_inputs(), *self._run(), *self._check(), *self._copy_outputs()]
        shapes = list(self._store_shapes()) if self._domain.extents else []
        yield self._function("run", "ptr %inputs, ptr %outputs, ptr %arena", run)
        if self._domain.extents:
            yield self._function("output_shapes", "ptr %shapes", shapes)
            yield evaluate_function(self._domain, list(self._expressions))
        yield from self._definitions

    def _function(self, name: str, parameters: str, body: list[str]) -> str:
        """If there are extents, it first evaluates all the expressions, or refuses."""
        if self._domain.extents:
            parameters, body = f"ptr %extents, {parameters}", [*self._evaluate(), *body]
        call = f"%call = alloca [{ctypes.sizeof(Call)} x i8], align 8"
        return "\n".join([f"define i32 @{self._name}_{name}({parameters}) nounwind {{", call, *body, "ret i32 0\n}"])

    def _evaluate(self) -> Iterator[str]:
        yield f"%numbers = alloca i64, i64 {1 + len(self._expressions)}"
        yield "call void @evaluate(ptr %numbers, ptr null, ptr %extents)"
        yield "%verdict = load i64, ptr %numbers"
        yield "%status = trunc i64 %verdict to i32"
        yield "%unserved = icmp ne i32 %status, 0"
        yield from _return_if("unserved", "%status")

    def _pick(self, expression: int) -> int:
        return self._expressions.setdefault(expression, 1 + len(self._expressions))

    def _number(self, label: str, value: int) -> Iterator[str]:
        """Defines the label as the value in this run."""
        if not is_symbolic(value):
            yield f"%{label} = add i64 {value}, 0"
            return
        yield f"%{label}.at = getelementptr i64, ptr %numbers, i64 {self._pick(value)}"
        yield f"%{label} = load i64, ptr %{label}.at"

    def _embedded(self, data: Array) -> str:
        """The name of a read-only copy."""
        label, text = f"@data.{len(self._definitions)}", np.ascontiguousarray(data).tobytes().hex("\\")
        escaped = text and "\\" + text
        self._definitions.append(f'{label} = private constant [{data.nbytes} x i8] c"{escaped}", align {ALIGNMENT}')
        return label

    def _in_arena(self, label: str, view: View) -> Iterator[str]:
        yield from self._number(f"{label}.offset", self._image.schedule.memory.offsets[view.buffer])
        yield f"%{label} = getelementptr i8, ptr %arena, i64 %{label}.offset"

    def _copy(self, destination: str, source: str, size: int) -> Iterator[str]:
        yield from self._number(f"{destination}.bytes", size)
        yield f"call void @llvm.memcpy.p0.p0.i64(ptr %{destination}, ptr {source}, i64 %{destination}.bytes, i1 false)"

    def _check_arena(self) -> Iterator[str]:
        yield "%address = ptrtoint ptr %arena to i64"
        yield f"%excess = and i64 %address, {ALIGNMENT - 1}"
        yield "%misaligned = icmp ne i64 %excess, 0"
        yield "%missing = icmp eq ptr %arena, null"
        yield "%bad = or i1 %misaligned, %missing"
        yield from _return_if("bad", BAD_ARENA)

    def _copy_inputs(self) -> Iterator[str]:
        """Kernels read whole vectors past a tensor's end, which the caller's memory may not allow."""
        for number, port in enumerate(self._interface.inputs):
            label, source = f"input{number}", f"%input{number}"
            yield from _entry_of("inputs", number, label)
            if port.initial is not None:
                yield f"%{label}.null = icmp eq ptr {source}, null"
                yield f"%{label}.chosen = select i1 %{label}.null, ptr {self._embedded(port.initial)}, ptr {source}"
                source += ".chosen"
            yield from self._in_arena(f"{label}.place", View.of_slot(port.slot))
            yield from self._copy(f"{label}.place", source, port.slot.info.nbytes)

    def _run(self) -> Iterator[str]:
        schedule = self._image.schedule
        template = np.array([0 if is_symbolic(each) else each for each in self._steps], np.int64)
        tables = self._constants.block, template, np.array(self._bounds, np.int64)
        constants, steps, bounds = map(self._embedded, tables)
        if self._steps_vary:
            pairs = [(place, self._pick(each)) for place, each in enumerate(self._steps) if is_symbolic(each)]
            yield f"%steps = getelementptr i8, ptr %arena, i64 {self._steps_offset}"
            yield from self._copy("steps", steps, template.nbytes)
            yield f"call void @patch(ptr %steps, ptr {self._embedded(np.array(pairs, np.int64))}, ptr %numbers)"
            self._definitions.append(patch_function(len(pairs)))
            steps = "%steps"
        pointers = {"arena": "%arena", "constants": constants, "steps": steps, "bounds": bounds}
        fields = {field: f"ptr {pointer}" for field, pointer in pointers.items()}
        fields |= {"chunks": f"i64 {schedule.threads}", "last_phase": f"i64 {len(schedule.phases)}"}
        for field, *_ in Call._fields_:
            yield f"%{field}.at = getelementptr i8, ptr %call, i64 {getattr(Call, field).offset}"
            yield f"store {fields.get(field, 'i64 0')}, ptr %{field}.at"
        yield "%cancelled = call i32 @run(ptr %call)"

    def _check(self) -> Iterator[str]:
        for number, check in enumerate(self._image.program.checks, start=1):
            label = f"check{number}"
            yield from self._in_arena(f"{label}.place", check.failed)
            yield f"%{label} = load i8, ptr %{label}.place"
            yield f"%{label}.set = icmp ne i8 %{label}, 0"
            yield from _return_if(f"{label}.set", number)

    def _copy_outputs(self) -> Iterator[str]:
        for number, port in enumerate(self._interface.outputs):
            label = f"output{number}"
            yield from _entry_of("outputs", number, label)
            if port.slot.value is None:
                yield from self._in_arena(f"{label}.place", View.of_slot(port.slot))
            source = f"%{label}.place" if port.slot.value is None else self._embedded(port.slot.value)
            yield from self._copy(label, source, port.slot.info.nbytes)

    def _store_shapes(self) -> Iterator[str]:
        for number, port in enumerate(self._interface.outputs):
            yield from _entry_of("shapes", number, f"shape{number}")
            for axis, extent in enumerate(port.slot.info.static_shape):
                label = f"shape{number}.{axis}"
                yield from self._number(label, extent)
                yield f"%{label}.place = getelementptr i64, ptr %shape{number}, i64 {axis}"
                yield f"store i64 %{label}, ptr %{label}.place"


def _entry_of(array: str, number: int, label: str) -> Iterator[str]:
    yield f"%{label}.at = getelementptr ptr, ptr %{array}, i64 {number}"
    yield f"%{label} = load ptr, ptr %{label}.at"


def _return_if(condition: str, status: int | str) -> Iterator[str]:
    yield f"br i1 %{condition}, label %{condition}.yes, label %{condition}.no"
    yield f"{condition}.yes:\nret i32 {status}\n{condition}.no:"
