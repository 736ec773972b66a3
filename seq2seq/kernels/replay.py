"""Turning recorded calls into native programs, and running those without the interpreter's lock."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from seq2seq.kernels.recording import Call, Operand, Slot
from seq2seq.kernels.reference import Array, Ids
from seq2seq.kernels.sets import NativeKernelSet


class Programs:
    """Recordings that run in one frame, where each may read what the earlier ones have left."""

    def __init__(
        self,
        kernels: NativeKernelSet,
        recordings: Sequence[Sequence[Call]],
        names: Sequence[str],
        outputs: Mapping[Slot, str] | None = None,
    ) -> None:
        """The frame's first slots are the inputs and `outputs` with these `names`, in that order."""
        self._kernels = kernels
        numbers = {slot: names.index(name) for slot, name in (outputs or {}).items()}
        homes: dict[Slot, int] = {}  # the recording that each slot was made in, or -1 if it outlives that one
        for index, calls in enumerate(recordings):
            for call in calls:
                for slot in _slots(call):
                    if slot.name:
                        numbers[slot] = names.index(slot.name)
                    is_made_here = call.instruction == "empty" or homes.get(slot) == index
                    homes[slot] = index if is_made_here and homes.get(slot, index) == index else -1
        lasting = [slot for slot, home in homes.items() if home < 0 and slot not in numbers]
        numbers |= {slot: number for number, slot in enumerate(lasting, len(names))}
        self._slots, self._lasting = len(names) + len(lasting), numbers
        self._free: dict[tuple[int, ...], list[int]] = defaultdict(list)  # the numbers of idle slots, by shape
        self.programs = [kernels.native.Program(tuple(self._numbered(calls))) for calls in recordings]

    def new_frame(self, threads: int = 1) -> Any:
        """Return a frame for one thread to run the programs in. With more `threads`, they share its large products."""
        return self._kernels.native.Frame(self._kernels.compiled, self._slots, threads)

    def _numbered(self, calls: Sequence[Call]) -> Iterator[tuple[Any, ...]]:
        """Give each slot a number. An array takes that of the last one to die, which is then still in the cache."""
        calls = _without_needless_copies(calls, self._lasting)
        numbers, last_uses = dict(self._lasting), _last_uses(calls)
        for index, call in enumerate(calls):
            for slot in _slots(call):
                if slot not in numbers:
                    numbers[slot] = self._free[slot.shape].pop() if self._free[slot.shape] else self._new_slot()
            operands = ((numbers[one.slot], *one[1:]) if isinstance(one, Operand) else one for one in call.operands)
            yield call.instruction, *operands
            for slot in dict.fromkeys(_slots(call)):
                if last_uses[slot] == index and slot not in self._lasting:
                    self._free[slot.shape].append(numbers[slot])

    def _new_slot(self) -> int:
        self._slots += 1
        return self._slots - 1


def as_loop(start: Sequence[Call], first: Sequence[Call], second: Sequence[Call]) -> list[list[Call]]:
    """Return a start, and a step that can be repeated, from the recordings of a start and of the two steps after it.

    Where the second step reads what the first has made, the first reads what the start has made. That is a recurrent
    state. It gets a single slot, which the start fills and each step overwrites once it has read it.
    """
    if [call.instruction for call in first] != [call.instruction for call in second]:
        raise TypeError("A step that changes with its position cannot be recorded.")
    successors = dict(zip(_made(first), _made(second), strict=True))
    makings = {call.operands[0].slot: call for call in start if call.instruction == "empty"}
    start, step = list(start), []
    for before, call in zip(first, second, strict=True):
        for initial, slot in zip(before.operands, call.operands, strict=True):
            if isinstance(slot, Operand) and slot.slot in successors:
                state = Operand(successors[slot.slot])
                start.append(Call("empty", (state, *makings[initial.slot].operands[1:])))
                start.append(Call("copy", (Operand(initial.slot), state)))
        step.append(_renamed(call, successors))
    return [start, step]


class ReplayedDecoding:
    """A recorded model that is decoding a batch. The next step overwrites the logits that `step` has returned."""

    def __init__(self, native: Any) -> None:
        self.native = native

    def step(self, tokens: Ids | None) -> Array:
        logits: Array = self.native.step(tokens)
        return logits

    def select(self, hypotheses: Ids) -> None:
        self.native.select(hypotheses)


def _without_needless_copies(calls: Sequence[Call], lasting: Mapping[Slot, int]) -> list[Call]:
    """Let an op that works on a copy of its input work on the input itself, if nothing else reads that afterwards."""
    last_uses, kept = _last_uses(calls), list[Call]()
    originals: dict[Slot, Slot] = {}
    for index, call in enumerate(calls):
        if call.instruction == "copy" and kept and kept[-1].instruction == "empty":
            original, copy = call.operands
            are_whole = isinstance(original, Operand) and original[1:] == copy[1:] and copy == kept[-1].operands[0]
            if are_whole and last_uses[original.slot] == index and not {original.slot, copy.slot} & lasting.keys():
                originals[copy.slot] = originals.get(original.slot, original.slot)
                kept.pop()
                continue
        kept.append(_renamed(call, originals))
    return kept


def _slots(call: Call) -> list[Slot]:
    return [one.slot for one in call.operands if isinstance(one, Operand)]


def _made(calls: Sequence[Call]) -> list[Slot]:
    return [call.operands[0].slot for call in calls if call.instruction == "empty"]


def _last_uses(calls: Sequence[Call]) -> dict[Slot, int]:
    return {slot: index for index, call in enumerate(calls) for slot in _slots(call)}


def _renamed(call: Call, slots: Mapping[Slot, Slot]) -> Call:
    operands = (
        Operand(slots[one.slot], *one[1:]) if isinstance(one, Operand) and one.slot in slots else one
        for one in call.operands
    )
    return Call(call.instruction, tuple(operands))
