"""The names of the metrics that can rank trials. Reading results needs these, and no NumPy."""

# The first of each list is the default.
FOR_CLASSES = ["val/acc", "val/balanced_acc", "val/auc", "val/ap", "val/f1", "val/loss"]
FOR_NUMBERS = ["val/rmse", "val/r2", "val/mae", "val/loss"]
MONITORS = list(dict.fromkeys(FOR_CLASSES + FOR_NUMBERS))
# These need a whole split's predictions at once, so training computes one only if it is monitored.
UNTALLIED = ["val/auc", "val/ap", "val/f1", "val/mae"]


def higher_is_better(name: str) -> bool:
    return not name.endswith(("loss", "error", "rmse", "mae"))
