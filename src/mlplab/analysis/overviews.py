"""What is written about a sweep as a whole, each time that it has trained."""

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.runs.run import Run


def write_overviews(run: Run, leaderboard: Leaderboard) -> None:
    if run.is_sweep:
        run.write_leaderboard(leaderboard.trials_csv())
