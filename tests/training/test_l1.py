"""`optimizer.l1`: AdamW's parameters are drawn to zero."""

import pytest
import torch
from support import weights

RUN = "data=moons data.rows=100 optimizer=adamw optimizer.lr=0.01 trainer.max_epochs=1 watch=false"


@pytest.mark.parametrize("engine", ["stacked", "autograd"])
def test_a_step_ends_nearer_zero_by_l1_times_the_rate(train, engine):
    one_step = f"{RUN} data.batch_size=100 engine={engine}"
    plain, pulled = (weights(train(f"{one_step} optimizer.l1={n}", f"l{n}")) for n in (0, 20))
    for name, found in pulled.items():
        torch.testing.assert_close(found, torch.nn.functional.softshrink(plain[name], 0.2))
    assert 0 < (pulled["network.linear1.weight"] == 0).float().mean() < 1
