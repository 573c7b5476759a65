"""Runs networks on a backend and on CpuRef, and holds the backend to the interface's promises."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from armnn_py.backends import Backend
from armnn_py.backends.guard import FAILED_TO_PLAN
from armnn_py.errors import ArgumentError, Error
from armnn_py.graph import Array, INetwork, TensorInfo
from armnn_py.optimizer import OptimizerOptions, PlacementRow, open_backends, optimize
from armnn_py.optimizer.passes import PASS_NAMES
from armnn_py.runtime import Model, compile
from armnn_py.testing.cases import Case
from armnn_py.testing.catalogue import CASES

# Relative to the value, with a tenth as much again of the tensor's largest value.
_TOLERANCE, _FLOAT16_TOLERANCE = 1e-4, 2e-2
_NO_PASSES = [name for name in PASS_NAMES if name != "convert_to_float16"]


class Verdict(Enum):
    PASSED = "passed"
    DECLINED = "declined"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: Verdict
    detail: str = ""
    """The backend's reason for declining, or what was wrong."""

    def __str__(self) -> str:
        return f"{self.name}: {self.verdict.value}" + (f": {self.detail}" if self.detail else "")


@dataclass(frozen=True)
class Report:
    backend: str
    outcomes: Sequence[Outcome]

    def having(self, verdict: Verdict) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict is verdict]

    @property
    def ok(self) -> bool:
        """Nothing failed, and something passed: a backend that declines everything has shown nothing."""
        return not self.having(Verdict.FAILED) and bool(self.having(Verdict.PASSED))

    def __str__(self) -> str:
        counts = Counter(outcome.verdict for outcome in self.outcomes)
        summary = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict)
        return "\n".join([*map(str, self.having(Verdict.FAILED)), f"{self.backend}: {summary}"])


def check_backend(backend: str, cases: Iterable[Case] = CASES, seed: int = 0, **options: Any) -> Report:
    """Checks each case. The options are those of `compile`."""
    return Report(backend, [check_case(backend, case, seed, **options) for case in cases])


def check_case(backend: str, case: Case, seed: int = 0, **options: Any) -> Outcome:
    """No pass rewrites the layer, so the backend is offered just what the case names."""
    return check_network(backend, *case.build(seed), name=case.name, **{"disabled_passes": _NO_PASSES, **options})


def check_network(
    backend: str, network: INetwork, inputs: Sequence[Array], name: str = "network", **options: Any
) -> Outcome:
    """A network without state counts as declined unless the backend takes all of it."""
    # A backend that cannot start, like a wrong option, is an error and no verdict.
    chosen = OptimizerOptions.from_keywords([backend], options)
    open_backends(chosen)
    reference = compile(network, ["CpuRef"], shapes=chosen.shapes)
    expected = reference(*inputs)
    try:
        if refusal := _refusal(name, backend, optimize(network, [backend, "CpuRef"], **options).placement):
            return refusal
        _check_model(compile(network, [backend], **options), inputs, expected, chosen)
    except Exception as error:
        return _failure(name, error)
    return Outcome(name, Verdict.PASSED)


def check_shapes(backend: str, cases: Iterable[Case] = CASES, seed: int = 0, **options: Any) -> Report:
    """For a backend that `takes_symbols`: checks each case with its inputs' extents open, on a stream of shapes."""
    chosen = OptimizerOptions.from_keywords([backend], options)
    if not all(isinstance(each, Backend) and each.takes_symbols for each in open_backends(chosen).values()):
        raise ArgumentError(f"{backend} does not take symbols")
    return Report(backend, [_check_stream(backend, case, seed, options) for case in cases])


def _check_stream(backend: str, case: Case, seed: int, options: dict[str, Any]) -> Outcome:
    network, inputs = case.build(seed)
    chosen = OptimizerOptions.from_keywords([backend], options)
    shapes = {layer.name: [None] * array.ndim for layer, array in zip(network.inputs, inputs, strict=True)}
    try:
        model = compile(network, [backend, "CpuRef"], **{"disabled_passes": _NO_PASSES, **options, "shapes": shapes})
        for arrays in _stream(inputs):
            given = {name: array.shape for name, array in zip(shapes, arrays, strict=True)}
            try:
                expected = compile(network, ["CpuRef"], shapes=given)(*arrays)
            except Error:
                continue
            results = model(*arrays)
            if arrays is inputs and (refusal := _refusal(case.name, backend, model.placement)):
                return refusal
            _compare(model, results, expected, chosen, f"for shapes {list(given.values())}, ")
    except Exception as error:
        return _failure(case.name, error)
    return Outcome(case.name, Verdict.PASSED)


def _stream(inputs: Sequence[Array]) -> Iterator[Sequence[Array]]:
    """The inputs, and then with other lengths for each extent. Equal extents stay equal, as they often must."""
    yield inputs
    for old in sorted({extent for array in inputs for extent in array.shape}):
        for new in (0, 1, old + 1, 2 * old + 3):
            yield [np.resize(array, [new if extent == old else extent for extent in array.shape]) for array in inputs]


def _refusal(name: str, backend: str, placement: Iterable[PlacementRow]) -> Outcome | None:
    for reason in (row.declined[backend] for row in placement if row.backend != backend):
        return Outcome(name, Verdict.FAILED if reason.startswith(FAILED_TO_PLAN) else Verdict.DECLINED, reason)
    return None


def _failure(name: str, error: Exception) -> Outcome:
    prefix = "" if isinstance(error, _MismatchError) else f"{type(error).__name__}: "
    return Outcome(name, Verdict.FAILED, prefix + " ".join(str(error).split()))


def _compare(
    model: Model, results: Sequence[Array], expected: Sequence[Array], options: OptimizerOptions, when: str
) -> None:
    for result, wanted, output in zip(results, expected, model.outputs, strict=True):
        if problem := _difference(np.asarray(result), wanted, output.info, options):
            raise _MismatchError(f"{when}output {output.name!r} {problem}")


class _MismatchError(Exception):
    pass


def _check_model(model: Model, inputs: Sequence[Array], expected: Sequence[Array], options: OptimizerOptions) -> None:
    def check(results: Sequence[Array], when: str = "") -> None:
        _compare(model, results, expected, options, when)

    given = [np.array(array) for array in inputs]
    first = model(*given)
    check(first)
    if not all(np.array_equal(now, before, equal_nan=True) for now, before in zip(given, inputs, strict=True)):
        raise _MismatchError("the run changed an input")
    for array in given:
        array[...] = np.flip(array)
    other = model(*given) if _any_order_is_valid(given) else ()
    check(first, "once its inputs were reused, ")
    with ThreadPoolExecutor(2) as pool:
        calls = [
            pool.submit(model, *arrays) for arrays in [list(map(_strided, inputs)), given if other else inputs] * 2
        ]
        for call in calls[::2]:
            check(call.result(), "with strided inputs and two threads, ")


def _any_order_is_valid(arrays: Sequence[Array]) -> bool:
    """Plain integers may be indices, which need not be in range at another position."""
    return not any(array.dtype.kind == "i" and array.itemsize >= 4 for array in arrays)


def _strided(array: Array) -> Array:
    return np.stack([array, array], axis=-1)[..., 0]


def _difference(result: Array, expected: Array, info: TensorInfo, options: OptimizerOptions) -> str | None:
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return f"is {result.dtype}{list(result.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "fc":
        tolerance = _FLOAT16_TOLERANCE if options.float16 or expected.itemsize == 2 else _TOLERANCE
        peak = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        close = np.isclose(result, expected.astype(np.complex128), tolerance, tolerance * peak / 10, equal_nan=True)
    elif info.quantization is not None and expected.itemsize == 1 and not options.exact:
        close = np.abs(result.astype(np.int16) - expected) <= 1
    else:
        close = np.asarray(result == expected)
    if close.all():
        return None
    place = tuple(np.argwhere(~close)[0].tolist())
    return f"differs in {(~close).sum()} of {close.size}: {list(place)} is {result[place]}, not {expected[place]}"
