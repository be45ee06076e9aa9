"""A weighted blend of a sweep's configurations, as its folder stores it. Needs no torch."""

import shlex
from pathlib import Path

from pydantic import BaseModel, Field

from mlplab.errors import InputError
from mlplab.runs.files import Damaged, Document, exists, read_document
from mlplab.runs.metrics import Metrics
from mlplab.runs.trial import Setting, Trial
from mlplab.terminal import short_path
from mlplab.text import counted

BLEND = "blend.json"


class Ingredient(BaseModel, frozen=True):
    """One configuration in a blend."""

    settings: dict[str, Setting]  # its swept values, but for the seed and the fold
    trials: dict[str, float] = Field(min_length=1)  # each one's share of the whole blend

    @property
    def weight(self) -> float:
        return sum(self.trials.values())


class Blend(Document, frozen=True):
    ingredients: list[Ingredient] = Field(min_length=1)  # the heaviest first
    finished: list[str]  # the sweep's finished trials when this was chosen
    candidates: int  # configurations that it was chosen from
    rows: int  # validation rows that it was chosen on
    # On those rows: the leaderboard's winner, the blend, and blends that had not seen each row.
    winner: Metrics
    fitted: Metrics
    cross_validated: Metrics

    @property
    def weights(self) -> dict[str, float]:
        """By trial."""
        return {name: share for part in self.ingredients for name, share in part.trials.items()}

    def describe(self) -> str:
        configurations = counted(len(self.ingredients), "configuration")
        return f"a blend of {configurations} ({counted(len(self.weights), 'network')})"

    def gain(self) -> str:
        """A sentence on how it compares with the winner, on rows that did not choose it."""
        winner, blend = self.winner.get("val/loss"), self.cross_validated.get("val/loss")
        if not winner or blend is None or blend > 0.9995 * winner:
            return "Cross-validated, the blend's loss is no lower than the winner's."
        return f"Cross-validated, the blend's loss is {1 - blend / winner:.1%} below the winner's."

    def staleness(self, trials: list[Trial]) -> str | None:
        """A sentence for the user, if the sweep has grown since this was chosen."""
        if not (new := set(finished_names(trials)) - set(self.finished)):
            return None
        return (
            f"The blend is stale: {counted(len(new), 'trial')} finished after it was chosen. "
            + _advice(trials[0].folder.parent)
        )


def finished_names(trials: list[Trial]) -> list[str]:
    return [trial.name for trial in trials if trial.result().status == "finished"]


def read_blend(folder: Path, trials: list[Trial]) -> Blend | None:
    """The blend in a sweep's folder, if there is one. `trials` are that sweep's."""
    if not exists(path := folder / BLEND):
        return None
    try:
        blend = read_document(path, Blend)
        shares = blend.weights.values()
        if not (min(shares) > 0 and abs(sum(shares) - 1) < 1e-6):
            raise Damaged(path, "its weights must be positive and add up to 1")
        if lost := blend.weights.keys() - {trial.name for trial in trials}:
            raise Damaged(path, f"the sweep has no trial {min(lost)} that can be opened")
    except Damaged as damage:
        raise InputError(f"{damage}. {_advice(folder)}") from None
    return blend


def _advice(folder: Path) -> str:
    return f"To choose it again: mlplab ensemble {shlex.quote(short_path(folder))}"
