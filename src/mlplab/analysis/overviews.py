"""What is written about a run as a whole, each time that it has trained."""

from mlplab.analysis.board.averages import store_averages
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.leaderboard.formats import to_csv
from mlplab.analysis.listing import write_listing
from mlplab.runs.run import Run


def write_overviews(run: Run, leaderboard: Leaderboard) -> None:
    store_averages(leaderboard)
    if run.is_sweep:
        run.write_leaderboard(to_csv(leaderboard.trial_rows()))
    write_listing(run)
