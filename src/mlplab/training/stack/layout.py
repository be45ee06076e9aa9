"""How a batch lies in memory. It decides a trial's rounding, so only its own config decides it."""

from mlplab.config.schema import TrialConfig
from mlplab.data.info import DataInfo
from mlplab.models.builder import count_parameters, layer_shapes

# torch's element-wise loops take 32 floats at a time and finish with scalar code that rounds
# differently. With rows a multiple of that, no trial ever meets the scalar code.
ROW_MULTIPLE = 32
# Above this many inputs, all first layers are one wide product, so trials must share their
# batches. Up to it, that is no faster than a product per trial, which needs no sharing.
FEW_INPUTS = 32
# Multiply-adds a step. Padding that costs more than this outweighs all that sharing a stack saves.
_MOST_WASTE = 4e6


def padded(rows: int) -> int:
    return -(-rows // ROW_MULTIPLE) * ROW_MULTIPLE


def batch_rows(config: TrialConfig, info: DataInfo) -> int:
    return min(config.data.batch_size, info.rows["train"])


def trains_alone(config: TrialConfig, info: DataInfo, device: str) -> bool:
    """Such a trial has no neighbours to be independent of, so its batches need no padding."""
    if config.trainer.float64:  # MKL's float64 products round differently in a wider stack
        return True
    rows = batch_rows(config, info)
    if device != "cpu" or 2 * rows > ROW_MULTIPLE or config.trainer.precision == "bf16-mixed":
        return False
    first, *later = layer_shapes(info.in_features, config.mlp.hidden_sizes, info.out_features)
    units = sum(outputs for outputs, _ in (first, *later))
    # Padding is in one of the first layer's products, three of a later one's, and each unit's work.
    per_row = count_parameters([first]) + 3 * count_parameters(later) + 100 * units
    return (ROW_MULTIPLE - rows) * per_row > _MOST_WASTE
