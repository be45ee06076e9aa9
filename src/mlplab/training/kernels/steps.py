"""A block of steps, from stored rows to updated weights."""

from typing import Annotated, Any

from numba.types import CPointer

from mlplab.training.kernels import embedding, layers, linear
from mlplab.training.kernels.batches import Pass, gather
from mlplab.training.kernels.language import kernel, numba_type
from mlplab.training.kernels.objectives import score
from mlplab.training.kernels.plan import Block, Bundle, Team
from mlplab.training.kernels.team import pieces, stopped
from mlplab.training.kernels.updates import update


@kernel
def _run_bundle(team: Team, block: Block, bundle: Bundle, now: Pass, step: int) -> None:
    x, in_use, based = block.inputs.x, block.inputs.in_use, block.inputs.base.size > 0
    add = bundle.folded != 0 or now.start > 0
    embeds = bundle.first.kind != layers.LINEAR
    if embeds:
        embedding.forward(team, bundle.first, block.inputs, now.rows)
    else:
        linear.forward(team, bundle.first, x, now.rows, in_use, based)
    for n in range(bundle.networks.size):
        network = bundle.networks[n]
        for i in range(1, network.layers.size):
            layers.forward(team, network.layers[i], now)
        scale = -network.rates[step] if now.training and bundle.folded else 1.0
        score(team, block, network, step * block.batch_size, now, scale)
        if now.training:
            for i in range(network.layers.size - 1, 0, -1):
                layers.backward(team, network.layers[i], now, add)
    if now.training:
        if embeds:
            embedding.backward(team, bundle.first, now.rows, add)
        else:
            linear.round_operand(team, bundle.first.dy, now.rows)
            linear.weight_gradient(team, bundle.first, x, now.rows, in_use, based, add)
        if not bundle.folded and now.start + now.rows == now.batch_rows:
            for n in range(bundle.networks.size):
                network = bundle.networks[n]
                update(team, network, network.rates[step], block.first_step + step + 1)


def run_block(
    blocks: Annotated[Any, CPointer(numba_type(Block))],
    teams: Annotated[Any, CPointer(numba_type(Team))],
) -> None:
    """What each thread calls, with the address of one of each."""
    block, team = blocks[0], teams[0]
    training, room = block.training != 0, block.inputs.x.rows - 1
    for step in range(pieces(block.order.size, block.batch_size)):
        first_row = step * block.batch_size
        batch_rows = min(block.batch_size, block.order.size - first_row)
        key = block.dropout_keys[step] if training else 0
        for piece in range(pieces(batch_rows, room)):
            start = piece * room
            now = Pass(min(room, batch_rows - start), start, batch_rows, training, key)
            gather(block, first_row + start, now.rows)
            for b in range(block.bundles.size):
                if stopped(team):
                    return
                _run_bundle(team, block, block.bundles[b], now, step)
