"""Spells values and the operations on them in OpenCL C 1.2."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np

from armnn_py.backends.gpu_acc.hardware import Hardware
from armnn_py.backends.lowering.expressions import F32, Op
from armnn_py.graph import DataType

F16 = DataType.FLOAT16

STORED_TYPES = {
    F16: "half",
    F32: "float",
    DataType.FLOAT64: "double",
    DataType.INT8: "char",
    DataType.INT16: "short",
    DataType.INT32: "int",
    DataType.INT64: "long",
    DataType.UINT8: "uchar",
    DataType.UINT16: "ushort",
    DataType.UINT32: "uint",
    DataType.UINT64: "ulong",
    DataType.BOOL: "uchar",
}
# Without an extension, half is a type for memory only. Its values are held as floats.
_HELD_TYPES = STORED_TYPES | {F16: "float"}
_MASK_TYPES = {"float": "int", "double": "long"}

_FORMS = {
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.DIV: "{0} / {1}",
    # fmin and fmax would drop a NaN in the first operand.
    Op.MIN: "{1} < {0} ? {1} : {0}",
    Op.MAX: "{0} < {1} ? {1} : {0}",
    Op.MIN_OR_NAN: "{1} < {0} || {1} != {1} ? {1} : {0}",
    Op.MAX_OR_NAN: "{0} < {1} || {1} != {1} ? {1} : {0}",
    Op.NEG: "-{0}",
    Op.ABS: "fabs({0})",
    Op.SQRT: "sqrt({0})",
    Op.FLOOR: "floor({0})",
    Op.CEIL: "ceil({0})",
    Op.TRUNC: "trunc({0})",
    Op.RINT: "rint({0})",
    Op.COPYSIGN: "copysign({0}, {1})",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.SHIFT_LEFT: "{0} << {1}",
    Op.SHIFT_RIGHT: "{0} >> {1}",
    Op.CAST: "{0}",
    Op.BITCAST: "as_{type}({0})",
    Op.ROUND_TO_INT: "rint({0})",
    Op.MULTIPLY_ADD: "{0} * {1} + {2}",
}
_INTEGER_FORMS = _FORMS | {Op.ABS: "{0} < ({type})(0) ? -{0} : {0}"}
_COMPARISONS = {Op.LESS: "<", Op.LESS_EQUAL: "<=", Op.EQUAL: "==", Op.NOT_EQUAL: "!="}

_MULTIPLY_ADD = """\
{type} multiply_add_{type}({type} a, {type} b, {type} c) {{
#pragma OPENCL FP_CONTRACT ON
  return a * b + c;
}}"""
# One step of refinement, so that a quotient that lies halfway between two steps is not a hair to either side.
_DIVIDE = """\
{type} divide_{type}({type} a, {type} b) {{
  {type} rough = a / b, refined = rough + fma(-rough, b, a) / b;
  return isfinite(refined) && rough != 0.0f ? refined : rough;
}}"""
_ROUND_TO_HALF = """\
{type} round_to_half_{type}({type} a) {{
  ushort bits[16];
  vstore_half{n}_rte(a, 0, (half *)bits);
  return vload_half{n}(0, (half *)bits);
}}"""

_UNALIGNED = "typedef {type} __attribute__((aligned(1))) unaligned_{type};"
_CLANG_ROUNDING = """\
#if __has_builtin(__builtin_elementwise_{builtin})
#undef {name}
#define {name} __builtin_elementwise_{builtin}
#endif"""
_CLANG_NAMES = {"rint": "roundeven", "trunc": "trunc", "floor": "floor", "ceil": "ceil", "fabs": "abs"}


def preamble(hardware: Hardware) -> list[str]:
    """Contraction is off, since a quantized result must not depend on what a compiler fuses."""
    extensions = {"cl_khr_fp64": hardware.has_float64, "cl_khr_fp16": hardware.has_float16}
    enabled = [f"#pragma OPENCL EXTENSION {name} : enable" for name, present in extensions.items() if present]
    renamed = [_CLANG_ROUNDING.format(name=name, builtin=builtin) for name, builtin in _CLANG_NAMES.items()]
    return [*enabled, "#pragma OPENCL FP_CONTRACT OFF", *(renamed if hardware.calls_built_ins else [])]


class CExpr(NamedTuple):
    """A scalar, which stands for the same number in every lane, or a vector. A bool is a byte that is 0 or 1."""

    text: str
    element: str
    width: int = 1

    @property
    def type(self) -> str:
        return self.element + _suffix(self.width)

    def lane(self, index: int) -> CExpr:
        return self if self.width == 1 else CExpr(f"{self.text}.s{index:x}", self.element)

    def widened(self, width: int) -> CExpr:
        return self if self.width == width else CExpr(f"({self.element}{width})({self.text})", self.element, width)


def _suffix(width: int) -> str:
    return str(width) if width > 1 else ""


def literal(number: float, dtype: DataType) -> CExpr:
    element = _HELD_TYPES[dtype]
    if not dtype.is_float:
        suffix = {"uint": "U", "long": "L", "ulong": "UL"}.get(element, "")
        # C has no negative literals, and the magnitude of the least integer does not fit its type.
        text = f"({int(number) + 1}{suffix} - 1)" if number in (-(2**31), -(2**63)) else f"{int(number)}{suffix}"
        return CExpr(f"({element}){text}", element)
    with np.errstate(over="ignore"):
        rounded = dtype.numpy.type(number)
    if math.isfinite(rounded):
        text = f"{np.float32(rounded)!s}f" if element == "float" else repr(float(rounded))
    else:
        text = f"({element}){'NAN' if math.isnan(rounded) else 'INFINITY' if rounded > 0 else '-INFINITY'}"
    return CExpr(f"({text})" if text.startswith("-") else text, element)


def _plus(text: str, amount: int) -> str:
    return text if not amount else f"{text} {'+' if amount > 0 else '-'} {abs(amount)}"


class Writer:
    """Collects the statements of one kernel. A value that is asked for twice in a scope is computed once."""

    def __init__(self, hardware: Hardware) -> None:
        self.lines: list[str] = []
        self.helpers: dict[str, None] = {}
        """The definitions of the functions that the statements call."""
        self._hardware = hardware
        self._names: dict[tuple[str, str], str] = {}
        self._count = 0
        self._depth = 1

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        outside = dict(self._names)
        self.line(head + " {")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")
        self._names = outside

    def loop(self, counter: str, first: str, stop: str, step: int) -> AbstractContextManager[None]:
        return self.block(f"for (int {counter} = {first}; {counter} < {stop}; {counter} += {step})")

    def variable(self, initial: CExpr, stem: str = "v") -> CExpr:
        """A name that may be assigned to. It must not be an operand of `apply` until it has its last value."""
        self._count += 1
        self.line(f"{initial.type} {stem}{self._count} = {initial.text};")
        return initial._replace(text=f"{stem}{self._count}")

    def named(self, value: CExpr, stem: str = "v") -> CExpr:
        key = value.type, value.text
        if key not in self._names:
            self._names[key] = self.variable(value, stem).text
        return value._replace(text=self._names[key])

    def apply(self, op: Op, dtype: DataType, *operands: CExpr) -> CExpr:
        if op is Op.CAST and operands[0].element == _HELD_TYPES[dtype] and dtype is not F16:
            return operands[0]
        return self.named(self.spelled(op, _HELD_TYPES[dtype], *operands, to_half=dtype is F16 and op is Op.CAST))

    def spelled(self, op: Op, element: str, *operands: CExpr, to_half: bool = False) -> CExpr:
        """An operation as an expression that has no name yet."""
        width = max(operand.width for operand in operands)
        texts = [operand.widened(width).text for operand in operands]
        result = CExpr("", element, width)
        is_float = element in ("half", "float", "double")
        if op in _COMPARISONS:
            # True is 1 in a scalar, and -1 in the lanes of a vector.
            holds = f"{texts[0]} {_COMPARISONS[op]} {texts[1]}"
            text = holds if width == 1 else self._converted(f"-({holds})", result)
        elif op is Op.SELECT:
            mask = CExpr("", _MASK_TYPES.get(element, element), width)
            text = f"{self._converted(texts[0], mask)} != ({mask.type})(0) ? {texts[1]} : {texts[2]}"
        elif op is Op.MULTIPLY_ADD and is_float:
            text = self._call(_MULTIPLY_ADD, "multiply_add", result, texts)
        elif op is Op.DIV and element == "float" and not self._hardware.divides_exactly:
            text = self._call(_DIVIDE, "divide", result, texts)
        else:
            text = (_FORMS if is_float else _INTEGER_FORMS)[op].format(*texts, type=result.type)
            text = self._converted(text, result) if op in (Op.CAST, Op.ROUND_TO_INT) else text
        return result._replace(text=self._call(_ROUND_TO_HALF, "round_to_half", result, [text]) if to_half else text)

    def _converted(self, text: str, result: CExpr) -> str:
        if result.width == 1:
            return f"({result.type})({text})"
        if self._hardware.calls_built_ins:
            return f"__builtin_convertvector({text}, {result.type})"
        return f"convert_{result.type}({text})"

    def _in_place(self, address: str, value: CExpr) -> str | None:
        """The elements at an address as something to read or assign to, if no function is needed for that."""
        if value.width == 1:
            return f"*({address})"
        # A vector of three takes the room of four.
        if not self._hardware.calls_built_ins or value.width == 3:
            return None
        self.helpers[_UNALIGNED.format(type=value.type)] = None
        return f"*(global unaligned_{value.type} *)({address})"

    def _call(self, definition: str, name: str, result: CExpr, arguments: Sequence[str]) -> str:
        self.helpers[definition.format(type=result.type, n=_suffix(result.width))] = None
        return f"{name}_{result.type}({', '.join(arguments)})"

    def load(self, pointer: str, offset: int, dtype: DataType, width: int = 1, as_stored: bool = False) -> CExpr:
        """Adjacent elements."""
        address, value = _plus(pointer, offset), CExpr("", (STORED_TYPES if as_stored else _HELD_TYPES)[dtype], width)
        if dtype is F16 and not as_stored:
            text = f"vload_half{_suffix(width)}(0, {address})"
        else:
            text = self._in_place(address, value) or f"vload{width}(0, {address})"
        return self.named(value._replace(text=text))

    def gathered(self, lanes: Sequence[CExpr]) -> CExpr:
        element, listed = lanes[0].element, ", ".join(lane.text for lane in lanes)
        return self.named(CExpr(f"({element}{_suffix(len(lanes))})({listed})", element, len(lanes)))

    def store(self, pointer: str, offset: int, dtype: DataType, value: CExpr) -> None:
        address = _plus(pointer, offset)
        if dtype is F16:
            self.line(f"vstore_half{_suffix(value.width)}_rte({value.text}, 0, {address});")
        elif place := self._in_place(address, value):
            self.line(f"{place} = {value.text};")
        else:
            self.line(f"vstore{value.width}({value.text}, 0, {address});")
