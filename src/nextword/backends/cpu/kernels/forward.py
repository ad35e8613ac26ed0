"""The forward pass, and the two calls by which threads enter it."""

from nextword.backends.cpu.kernels.attention import attend, remember
from nextword.backends.cpu.kernels.groups import padded
from nextword.backends.cpu.kernels.inputs import ENCODE, NORMALIZE, prepare
from nextword.backends.cpu.kernels.language import I64, LANES, Builder, kernel, primitive
from nextword.backends.cpu.kernels.linear import ACTIVATE, ADD, SET, linear
from nextword.backends.cpu.kernels.logits import finish_logits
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
    encoded, norm = space.encoded, net.final_norm
    worker.own[0] = 0

    for depth in range(net.depth):
        layer = net.layers[depth]
        # A norm that follows a sublayer is done with the next one's inputs, so the first has none.
        steps = ENCODE if net.post_norm and depth == 0 else NORMALIZE | ENCODE
        prepare(worker, batch, steps, norm if net.post_norm else layer.attention_norm, layer.qkv, rows, hidden, normed)
        linear(worker, batch, layer.qkv, rows, encoded, space.qkv, SET, layer.qkv)
        remember(worker, batch, depth)
        attend(worker, batch, depth)
        if depth + 1 == net.depth:  # the other rows have left their keys and values, and are of no more use
            _keep_outputs(worker, batch, padded(net.width), hidden, space.normed)
            _keep_outputs(worker, batch, padded(layer.out.inputs), mixed, space.qkv)
            normed = space.normed if net.post_norm else hidden
            rows, hidden, mixed = batch.outputs, space.normed, space.qkv
        prepare(worker, batch, ENCODE, norm, layer.out, rows, mixed, mixed)
        linear(worker, batch, layer.out, rows, encoded, hidden, ADD, layer.out)

        norm = layer.attention_norm if net.post_norm else layer.feed_forward_norm
        prepare(worker, batch, NORMALIZE | ENCODE, norm, layer.up, rows, hidden, normed)
        linear(worker, batch, layer.up, rows, encoded, space.activated, ACTIVATE, layer.down)
        linear(worker, batch, layer.down, rows, space.activated, hidden, ADD, layer.down)
        norm = layer.feed_forward_norm if net.post_norm else net.final_norm

    prepare(worker, batch, NORMALIZE, norm, net.head, rows, hidden, hidden)
    prepare(worker, batch, ENCODE, norm, net.head, batch.scored, hidden, hidden)
    linear(worker, batch, net.head, batch.scored, encoded, batch.logits, SET, net.head)
    finish_logits(worker, batch, hidden)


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
