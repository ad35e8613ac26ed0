"""How threads share a pass.

Every thread runs the same forward pass, and in each phase takes tasks from one counter until none is left. A phase
ends when its tasks are done, not when all threads arrive, so a thread that is late or slow only takes fewer tasks.
Waiting threads spin: a pass has hundreds of phases, and waking a sleeper costs more than most of them.
"""

from llvmlite import ir

from nextword.backends.cpu.kernels.language import I32, I64, ISA, Builder, inlined, kernel, looping, primitive
from nextword.backends.cpu.kernels.vectors import call
from nextword.backends.cpu.records import CLAIMED, FINISHED, Floats, Ints, Pass, Worker

PATIENT_SPINS = 1000  # after these, the thread we wait for may need our core


@primitive
def read(builder: Builder, counter: Ints) -> int:
    return builder.load_atomic(counter, "seq_cst", 8)


@primitive
def write(builder: Builder, counter: Ints, value: int) -> None:
    builder.store_atomic(value, counter, "seq_cst", 8)


@primitive
def add(builder: Builder, counter: Ints, amount: int) -> None:
    builder.atomic_rmw("add", counter, amount, "seq_cst")


@primitive
def advance(builder: Builder, counter: Ints, expected: int) -> bool:
    """Add one, unless another thread moved the counter first."""
    outcome = builder.cmpxchg(counter, expected, builder.add(expected, I64(1)), "seq_cst")
    return builder.extract_value(outcome, 1)


@primitive
def _pause(builder: Builder) -> None:
    if ISA.name.startswith("avx"):
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())


@primitive
def _call_address(builder: Builder, address: int) -> None:
    builder.call(builder.inttoptr(address, ir.FunctionType(I32, []).as_pointer()), [])


@inlined
def spin(worker: Worker, spins: int) -> int:
    if spins < PATIENT_SPINS:
        _pause()
    else:
        _call_address(worker.relax)
    return spins + 1


@kernel
def _claim(worker: Worker, tasks: int) -> int:
    """Finish the task in hand and take another of this phase's `tasks`; or wait for the phase to end and return -1."""
    first, end = worker.own[0], worker.own[0] + tasks
    if worker.own[1]:
        add(worker.shared + FINISHED, 1)
    while read(worker.shared + CLAIMED) < end:
        ticket = read(worker.shared + CLAIMED)
        if ticket < end and advance(worker.shared + CLAIMED, ticket):
            worker.own[1] = 1
            return int(ticket - first)
    spins = 0
    while read(worker.shared + FINISHED) < end:
        spins = spin(worker, spins)
    worker.own[0], worker.own[1] = end, 0
    return -1


share = looping(_claim)  # `for task in share(worker, tasks)` is one phase


@inlined
def scratch(worker: Worker, batch: Pass) -> Floats:
    return batch.space.scratch + worker.index * batch.space.scratch_words
