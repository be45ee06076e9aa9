"""The commands that change a run, given a folder of runs."""

import shutil

from support import result

TINY = "-m data=xor trainer.max_epochs=2 optimizer.lr=0.1,0.3 workers=1"


def test_resume_finishes_each_unfinished_run_and_leaves_the_others(mlplab, train):
    whole, cut = train(TINY, "all/monday"), train(TINY, "all/later/tuesday")
    shutil.rmtree(cut / "1")
    out = mlplab("resume all").out
    assert "tuesday" in out
    assert "monday" not in out
    assert result(cut / "1")["history"] == result(whole / "1")["history"]
    assert mlplab("resume all").out == "Every run in all is finished.\n"
    for command in ("extend all seed=1", "ensemble all", "refit all", "reproduce all"):
        assert "name one of those in it: all/later/tuesday, all/monday" in mlplab(command, 2).err
