"""`init_from`: the stored weights that a trial starts from."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import torch

from mlplab.config.build import build_network
from mlplab.config.keys import value_at
from mlplab.config.schema import MLPConfig, TrialConfig
from mlplab.data.info import DataInfo
from mlplab.errors import InputError
from mlplab.inference.winner import trials_to_use
from mlplab.models.layers import Embedding
from mlplab.models.weights import Weights
from mlplab.runs.checkpoints import load_checkpoint
from mlplab.runs.ranking import repeat_of
from mlplab.runs.trial import StoredWeights, Trial
from mlplab.text import printable


class WeightFinder:
    """Finds each trial's weights, and reads each folder and file once."""

    def __init__(self) -> None:
        self._files: dict[str, dict[tuple[int, int | None], Path]] = {}
        self._found: dict[tuple[Path, str], StoredWeights] = {}

    def find(self, config: TrialConfig, info: DataInfo) -> StoredWeights | None:
        if config.init_from is None:
            return None
        try:
            file = self._file(config.init_from, config.seed, getattr(config.data, "fold", None))
            key = file, config.model_dump_json(include={"model", "data"})
            if key not in self._found:
                stored = load_checkpoint(file)
                weights = _weights_in(stored, file)
                _check_inputs(stored, config, info)
                _check_fit(weights, build_network(config, info).state_dict())
                _check_haste(stored, config)
                self._found[key] = StoredWeights(file=str(file), hash=_hash(weights))
        except InputError as error:
            raise InputError(f"init_from={config.init_from}: {error}") from None
        return self._found[key]

    def _file(self, path: str, seed: int, fold: int | None) -> Path:
        """The same fold comes first, since any other has trained on this one's validation rows."""
        if Path(path).is_file():
            return Path(path)
        if path not in self._files:
            trials = trials_to_use(path)
            self._files[path] = {repeat_of(t.record): t.checkpoint("best") for t in trials}
        files = self._files[path]
        return files[min(files, key=lambda repeat: (repeat[1] != fold, repeat[0] != seed))]


def check_same_start(trials: Sequence[Trial]) -> None:
    """Before a sweep grows: that `init_from` still leads to the weights that its trials had."""
    finder = WeightFinder()
    for trial in trials:
        if not (then := trial.record.init_from):
            continue
        now = finder.find(trial.config, trial.record.data)
        if not now or now.hash != then.hash:
            raise InputError(
                printable(
                    f"init_from={trial.config.init_from} now leads to other weights than trial "
                    f"{trial.name} started from, so new trials could not be compared with it. "
                    f"Train them in a new folder. The trial started from {then.file}."
                )
            )


def load_recorded_weights(recorded: StoredWeights) -> Weights:
    file = Path(recorded.file)
    if not file.is_file():
        problem = "is gone"
    elif _hash(weights := _weights_in(load_checkpoint(file), file)) != recorded.hash:
        problem = "now holds other weights"
    else:
        return weights
    raise InputError(printable(f"init_from: this run starts from {file}, which {problem}"))


def _weights_in(stored: object, file: Path) -> Weights:
    state = stored.get("state_dict") if isinstance(stored, dict) else None
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{file.name} is not a checkpoint of mlplab's")
    # The kernels take weights from NumPy, which has no bfloat16.
    return {
        name.removeprefix("network."): t.float() if t.dtype == torch.bfloat16 else t
        for name, t in state.items()
    }


def _hash(weights: Weights) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name}{list(tensor.shape)}".encode() + tensor.numpy().tobytes())
    return digest.hexdigest()


def _check_fit(stored: Weights, needed: Weights) -> None:
    for name in needed | stored:
        there, here = (list(w[name].shape) if name in w else "absent" for w in (stored, needed))
        if there != here:
            raise InputError(
                printable(
                    f"its weights do not fit: {name} is {there} there and {here} here. The "
                    "layers, the inputs and the outputs must be of the same sizes."
                )
            )


def _check_inputs(stored: object, config: TrialConfig, info: DataInfo) -> None:
    """The training rows decide which input is which, so equal sizes are not enough."""
    if not (data := value_at(stored, "hyper_parameters.data")):
        return
    then = DataInfo.model_validate(data)
    there, here = (
        [(column["name"], column.get("categories")) for column in own.details.get("columns", [])]
        for own in (then, info)
    )
    if there and here and there != here:
        raise InputError(
            "its weights are for other inputs: the table's columns or categories differ, or these "
            "training rows put them in another order."
        )
    if isinstance(config.model, MLPConfig) and then.quantiles:
        first, now = (config.model.layers(own)[0] for own in (then, info))
        if isinstance(first, Embedding) and first.sources != cast(Embedding, now).sources:
            raise InputError(
                "its embedding's ramps were placed for other training rows. To carry weights from "
                "one table to another, train both with model.embedding=periodic or scale."
            )


def _check_haste(stored: object, config: TrialConfig) -> None:
    """An embedding's gains are stored divided by it, so under another they would be misread."""
    there = value_at(stored, "hyper_parameters.config.model.embedding_haste") or 1.0
    here = getattr(config.model, "embedding_haste", 1.0)
    if getattr(config.model, "embedding", "none") != "none" and there != here:
        raise InputError(
            printable(
                f"its embedding's gains were stored for model.embedding_haste={there}, and this "
                f"run has {here}. Set the same value."
            )
        )
