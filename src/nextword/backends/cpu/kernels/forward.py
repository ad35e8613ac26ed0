"""The forward pass, and the two calls by which threads enter it."""

from nextword.backends.cpu.kernels.attention import attend, remember
from nextword.backends.cpu.kernels.groups import padded
from nextword.backends.cpu.kernels.language import I64, LANES, Builder, kernel, primitive
from nextword.backends.cpu.kernels.linear import ACTIVATE_AND_ADD, ADD, SET, linear
from nextword.backends.cpu.kernels.rows import finish_logits, normalize
from nextword.backends.cpu.kernels.team import PATIENT_SPINS, add, read, share, spin, write
from nextword.backends.cpu.kernels.vectors import load, store
from nextword.backends.cpu.records import CLAIMED, FINISHED, GENERATION, HELPING, POSTED, Floats, Pass, Worker

IDLE_SPINS = PATIENT_SPINS + 5000  # a millisecond or two: longer than Python takes between two tokens


@kernel
def _keep_outputs(worker: Worker, batch: Pass, width: int, source: Floats, target: Floats) -> None:
    for output in share(worker, batch.outputs):
        for lane in range(0, width, LANES):
            store(target + (output * width + lane), load(source + (batch.output_rows[output] * width + lane)))


@kernel
def forward(worker: Worker, batch: Pass) -> None:
    net, space, rows = batch.network, batch.space, batch.rows
    hidden, mixed = space.hidden, space.mixed
    normed = hidden if net.post_norm else space.normed
    worker.own[0] = 0

    for depth in range(net.depth):
        layer = net.layers[depth]
        if not net.post_norm:
            normalize(worker, net, layer.attention_norm, rows, hidden, normed)
        linear(worker, batch, layer.qkv, rows, normed, space.qkv, SET)
        remember(worker, batch, depth)
        attend(worker, batch, depth)
        if depth + 1 == net.depth:  # the other rows have left their keys and values, and are of no more use
            _keep_outputs(worker, batch, padded(net.width), hidden, space.normed)
            _keep_outputs(worker, batch, padded(layer.out.inputs), mixed, space.qkv)
            rows, hidden, normed, mixed = (
                batch.outputs,
                space.normed,
                space.normed if net.post_norm else hidden,
                space.qkv,
            )
        linear(worker, batch, layer.out, rows, mixed, hidden, ADD)
        normalize(worker, net, layer.attention_norm if net.post_norm else layer.feed_forward_norm, rows, hidden, normed)
        linear(worker, batch, layer.up, rows, normed, space.up, SET)
        linear(worker, batch, layer.down, rows, space.up, hidden, ACTIVATE_AND_ADD)
        if net.post_norm:
            normalize(worker, net, layer.feed_forward_norm, rows, hidden, hidden)

    if not net.post_norm:
        normalize(worker, net, net.final_norm, rows, hidden, hidden)
    linear(worker, batch, net.head, batch.scored, hidden, batch.logits, SET)
    finish_logits(worker, net, batch.scored, hidden, batch.logits, batch.normalizers)


@primitive
def _pass_at(builder: Builder, address: int) -> Pass:
    return builder.inttoptr(address, I64.as_pointer())


@primitive
def _worker_at(builder: Builder, address: int) -> Worker:
    return builder.inttoptr(address, I64.as_pointer())


def lead(worker_address: int, pass_address: int) -> None:
    """Run a pass, with the help of whichever threads are in `assist`."""
    worker = _worker_at(worker_address)
    shared = worker.shared
    write(shared + CLAIMED, 0)
    write(shared + FINISHED, 0)
    write(shared + POSTED, pass_address)
    add(shared + GENERATION, 1)
    forward(worker, _pass_at(pass_address))
    # Python frees the pass when we return. A helper that has not announced itself by now will find none posted.
    write(shared + POSTED, 0)
    spins = 0
    while read(shared + HELPING):
        spins = spin(worker, spins)


def assist(worker_address: int) -> None:
    """Join each pass that is posted, and return when none has come for a while."""
    worker = _worker_at(worker_address)
    shared, seen, spins = worker.shared, -1, 0
    while spins < IDLE_SPINS:
        generation = read(shared + GENERATION)
        if generation == seen:
            spins = spin(worker, spins)
            continue
        add(shared + HELPING, 1)
        pass_address = read(shared + POSTED)
        if pass_address:
            forward(worker, _pass_at(pass_address))
        add(shared + HELPING, -1)
        seen, spins = generation, 0
