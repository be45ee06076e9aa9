"""What Python hands to the kernels. Every field is a number, an array, or a structure of those."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

LANES = 16  # columns in a strip
PANEL = 64  # columns that a product works on together
GROUP = 4  # inputs that are skipped together
WORD = 64  # rows that one word of `Inputs.in_use` stands for
# A batch goes through the network this many rows at a time, so that its values stay in the cache.
# Only BatchNorm, which needs the whole batch at once, takes more.
# The number decides where sums over rows are cut, so changing it changes results' last bits.
PASS_ROWS = 256

# All that has a kernel. A structure names one by its place here.
EMBEDDINGS = ("scale", "piecewise_linear", "periodic")
ACTIVATIONS: tuple[str, ...] = ("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "identity")
ACTIVATIONS += ("elu", "selu", "mish", "prelu")
LAYERS = ("Linear", "LayerNorm", "BatchNorm", "Dropout", *ACTIVATIONS, *EMBEDDINGS)
OBJECTIVES = ("cross_entropy", "squared_error")
LOSS_SETTINGS = ("label_smoothing", "class_weight")
OPTIMIZERS = {  # each with the settings that its kernel reads, in order
    "sgd": ("weight_decay", "momentum", "nesterov"),
    "adam": ("weight_decay", "beta1", "beta2", "eps"),
    "adamw": ("weight_decay", "beta1", "beta2", "eps", "l1"),
    "rmsprop": ("weight_decay", "momentum", "alpha", "eps"),
}
SLOPE_FROM_OUTPUT = ("relu", "leaky_relu", "sigmoid", "tanh", "identity")  # so x need not be kept

Reals = Annotated[np.ndarray, "real"]  # of the precision that the kernels were compiled for
Singles = Annotated[np.ndarray, "float32"]
Doubles = Annotated[np.ndarray, "float64"]
Bytes = Annotated[np.ndarray, "uint8"]
Integers = Annotated[np.ndarray, "int64"]


class Matrix(NamedTuple):
    """Stored as [strips, rows, LANES]: cut into strips of columns, and padded with zeros.

    So any run of strips is a matrix too, and several trials' layers can lie side by side as one.
    """

    values: Reals
    rows: int
    columns: int


class PlannedLayer(NamedTuple):
    kind: int  # in LAYERS
    x: Matrix  # [rows, inputs]; a first layer reads `Inputs.x` instead
    y: Matrix  # [rows, outputs]; most activations overwrite x
    dx: Matrix  # the loss's gradient with respect to x
    dy: Matrix
    weights: Matrix  # linear: [inputs + 1, outputs], with the bias last; others: a row a parameter
    gradient: Matrix  # like `weights`; see `Bundle.folded`
    averages: Reals  # the optimiser's state: a copy of the weights' shape for each kind
    # What the forward pass leaves for the backward pass, if x and y are not enough. BatchNorm's
    # running statistics are its first two rows.
    kept: Matrix
    setting: float  # dropout: its rate; a norm: epsilon; leaky_relu: the leak; an embedding: haste
    number: int  # dropout: which of the network's dropout layers this is, counted from 1
    sources: Integers  # an embedding: the input that each of its functions reads


class Network(NamedTuple):
    """One trial."""

    layers: Annotated[np.ndarray, PlannedLayer]
    optimizer: int  # in OPTIMIZERS
    settings: Doubles  # the optimiser's
    rates: Doubles  # the learning rate at each step of this block
    clip: float  # the largest gradient norm, or 0
    smoothing: float
    class_weight: Doubles  # or empty
    leaning: Doubles  # added to each output before the largest is chosen, unless it is empty
    place: int  # among the block's trials
    totals: Doubles  # the objective's tallies so far


class Bundle(NamedTuple):
    """Trials whose first layers lie side by side, so that narrow ones fill a panel together.

    A trial that begins with an embedding has a bundle to itself.
    """

    first: PlannedLayer
    networks: Annotated[np.ndarray, Network]
    # A step of plain SGD needs no stored gradient. The loss's gradient is multiplied by minus the
    # rate, and each `gradient` is the weights themselves, to which the backward pass adds.
    folded: int


class Inputs(NamedTuple):
    """The rows of a pass, ready for every first layer.

    Each thread makes a copy of its own, which is quicker than reading another core's cache.
    """

    x: Matrix  # (stored - offset) / scale - base
    targets: Matrix  # [targets, rows]
    offset: Singles  # each of these three has a value for each input, padded to whole strips
    scale: Singles
    # Centring turns zeros into `base`. Taking it off brings them back, and one extra row, which
    # holds `base`, makes up for it in the first layer. Empty if no input needs that.
    base: Reals
    # [words, inputs / 4]: for each four inputs, a bit for each row in which any is not zero.
    # Empty if there are too few zeros to be worth skipping.
    in_use: Integers


class Block(NamedTuple):
    """A run of steps for trials that read the same batches."""

    pixels: Bytes  # the stored rows, [rows, inputs], are either here
    numbers: Singles  # or here
    targets: Singles  # [rows, targets]: class numbers or values
    order: Integers  # the rows to take
    batch_size: int
    training: int
    first_step: int  # counted from the start of training
    dropout_keys: Integers  # one for each step
    objective: int  # in OBJECTIVES
    inputs: Inputs
    scores: Matrix  # room for each row's loss and whether it was right, or for each target's loss
    bundles: Annotated[np.ndarray, Bundle]
    outputs: Matrix  # [trials * outputs, rows]: an evaluation keeps them here, unless it is empty


class Team(NamedTuple):
    """One thread's place among those that run a block together."""

    member: int
    size: int
    arrivals: Integers  # one counter, of arrivals at `wait`
    stop: Integers  # one flag, which Python sets to cut a block short
    scratch: Matrix  # this thread's own: [widest layer, PANEL]


class Packed(np.ndarray):
    """Structures as the kernels read them, [structures, words]. It keeps their arrays alive."""

    arrays: list[np.ndarray]


def pack(structures: Sequence[tuple[Any, ...]]) -> Packed:
    arrays: list[np.ndarray] = []

    def words(structure: tuple[Any, ...]) -> list[int]:
        found = []
        for value in structure:
            if isinstance(value, int):
                found.append(value)
            elif isinstance(value, tuple):
                found += words(value)
            elif isinstance(value, float):
                found.append(int(np.float64(value).view(np.int64)))
            else:
                assert value.flags.c_contiguous
                arrays.append(value)
                found += [value.ctypes.data if len(value) else 0, len(value)]
        return found

    packed = np.array([words(structure) for structure in structures], np.int64).view(Packed)
    packed.arrays = arrays
    return packed
