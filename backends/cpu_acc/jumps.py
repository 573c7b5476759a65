"""The steps from which loops and branches are made, and the code that takes them.

A jump is a phase of its own. It gives the driver the number of the next phase, so the phases of a body are shared
among threads, timed and cancelled as any others are, and a run can stop after any of them and go on later.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from armnn_py.backends.cpu_acc.driver import StepField, read_call
from armnn_py.backends.cpu_acc.scheduling.steps import Directive, Place
from armnn_py.backends.interface import Group

Address: TypeAlias = Callable[[Place], int]
_ABSENT = -1


@dataclass(frozen=True)
class RowMove(Directive):
    """Moves so many bytes. Each end lies further on by its pitch for each round that `counter` has counted."""

    source: Place
    destination: Place
    size: int
    counter: Place
    pitches: tuple[int, int]

    function = 1

    def fields(self, address: Address) -> list[int]:
        return [0, self.size, *map(address, (self.source, self.destination, self.counter)), *self.pitches]

    def text(self, phase: int, name: Callable[[Place], str]) -> str:
        ends = zip((self.source, self.destination), self.pitches, strict=True)
        source, destination = (name(place) + f" + ({pitch}) * round" * (pitch != 0) for place, pitch in ends)
        return f"move {self.size} B from {source} to {destination}"


@dataclass(frozen=True)
class Jump(Directive):
    distance: int
    """In phases, from its own."""
    layers: Group


@dataclass(frozen=True)
class Skip(Jump):
    unless: Place | None = None

    function = -1

    def fields(self, address: Address) -> list[int]:
        return [self.distance, _ABSENT if self.unless is None else address(self.unless)]

    def text(self, phase: int, name: Callable[[Place], str]) -> str:
        return f"go to phase {phase + self.distance}" + ("" if self.unless is None else f" unless {name(self.unless)}")


@dataclass(frozen=True)
class Enter(Jump):
    """Goes to the `Repeat` at the end of a loop, which decides on the first round as it does on the others."""

    counter: Place
    is_outermost: bool
    """Whether the rounds that count towards the limit start from zero here."""

    function = -2

    def fields(self, address: Address) -> list[int]:
        return [self.distance, address(self.counter), self.is_outermost]

    def text(self, phase: int, name: Callable[[Place], str]) -> str:
        return f"round = -1, go to phase {phase + self.distance}"


@dataclass(frozen=True)
class Repeat(Jump):
    counter: Place
    rounds: int | None
    goes_on: Place | None
    work: int
    """Of one round, at most."""

    function = -3

    def fields(self, address: Address) -> list[int]:
        bounds = (
            _ABSENT if self.rounds is None else self.rounds,
            _ABSENT if self.goes_on is None else address(self.goes_on),
        )
        return [self.distance, address(self.counter), *bounds, self.work]

    def text(self, phase: int, name: Callable[[Place], str]) -> str:
        bounds = [] if self.rounds is None else [f"round < {self.rounds}"]
        bounds += [] if self.goes_on is None else [name(self.goes_on)]
        return f"round += 1, go to phase {phase + self.distance} if {' and '.join(bounds)}"


def _fields(*names: str, start: int = StepField.FIRST) -> str:
    """Instructions that load the fields of %step, in order, into values of these names."""
    return "\n  ".join(
        f"%{name}.at = getelementptr i64, ptr %step, i64 {position}\n  %{name} = load i64, ptr %{name}.at"
        for position, name in enumerate(names, start)
    )


SOURCE = f"""
define internal void @move_row(ptr %arena, ptr %constants, ptr %step) nounwind {{
  {_fields("size", "source", "destination", "counter", "source_pitch", "destination_pitch", start=StepField.LAST)}
  %round.at = getelementptr i8, ptr %arena, i64 %counter
  %round = load i64, ptr %round.at
  %source.shift = mul i64 %round, %source_pitch
  %source.offset = add i64 %source, %source.shift
  %from = getelementptr i8, ptr %arena, i64 %source.offset
  %destination.shift = mul i64 %round, %destination_pitch
  %destination.offset = add i64 %destination, %destination.shift
  %to = getelementptr i8, ptr %arena, i64 %destination.offset
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  ret void
}}

; Gives the distance to the next phase. To end the native call there, it sets the last phase to 0.
define internal i64 @jump(ptr %call, ptr %step) nounwind {{
entry:
  {read_call("arena", "rounds", "in_while", "most_rounds", "work", "most_work", "last_phase")}
  %kind = load i64, ptr %step
  {_fields("distance", "place")}
  %byte = getelementptr i8, ptr %arena, i64 %place
  switch i64 %kind, label %repeat [i64 {Skip.function}, label %skip  i64 {Enter.function}, label %enter]
skip:
  %always = icmp eq i64 %place, {_ABSENT}
  br i1 %always, label %go, label %decide
decide:
  %condition = load i8, ptr %byte
  %fails = icmp eq i8 %condition, 0
  br i1 %fails, label %go, label %stay
enter:
  {_fields("outermost", start=StepField.ADDRESSES)}
  store i64 -1, ptr %byte
  %is_inner = icmp ule i64 %outermost, %in_while
  %kept = select i1 %is_inner, i64 %rounds, i64 0
  store i64 %kept, ptr %rounds.at
  br label %go
repeat:
  {_fields("end", "flag", "cost", start=StepField.ADDRESSES)}
  %last = load i64, ptr %byte
  %round = add i64 %last, 1
  store i64 %round, ptr %byte
  %is_within = icmp ult i64 %round, %end
  br i1 %is_within, label %within, label %stay
within:
  %is_free = icmp eq i64 %flag, {_ABSENT}
  br i1 %is_free, label %spend, label %ask
ask:
  %answer.at = getelementptr i8, ptr %arena, i64 %flag
  %answer = load i8, ptr %answer.at
  %ends = icmp eq i8 %answer, 0
  br i1 %ends, label %stay, label %tally
tally:
  %more_rounds = add i64 %rounds, 1
  store i64 %more_rounds, ptr %rounds.at
  %spare_rounds = sub i64 %most_rounds, 1
  %is_too_many = icmp ugt i64 %rounds, %spare_rounds
  br i1 %is_too_many, label %pause, label %spend
spend:
  %more_work = add i64 %work, %cost
  store i64 %more_work, ptr %work.at
  %spare_work = sub i64 %most_work, 1
  %is_too_long = icmp ugt i64 %more_work, %spare_work
  br i1 %is_too_long, label %pause, label %go
pause:
  store i64 0, ptr %last_phase.at
  br label %go
go:
  ret i64 %distance
stay:
  ret i64 1
}}
"""
