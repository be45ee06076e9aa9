"""What `search=halving` saves, and what it loses, against the full grid. See docs/search.md."""

from timing import run_mlplab
from workloads import WORKLOADS

GRIDS = {
    "wide": WORKLOADS["wide"].overrides,
    "slow starters": [
        "model.hidden_sizes=64,64x64,64x64x64",
        "model.activation=sigmoid,tanh",
        "optimizer.lr=0.01,0.1,0.5,1.5",
        "trainer.max_epochs=20",
    ],
    "AdamW, cosine": [
        "optimizer=adamw",
        "schedule=cosine",
        "model.hidden_sizes=32,128,128x64",
        "model.dropout=0,0.3",
        "optimizer.lr=0.0003,0.001,0.003,0.01",
        "trainer.max_epochs=20",
    ],
}

for name, overrides in GRIDS.items():
    full, halved = run_mlplab(overrides), run_mlplab([*overrides, "search=halving"])
    print(
        f"{name:14} grid {full.seconds:5.1f} s, val/acc {full.accuracy:.4f};  "
        f"halving {halved.seconds:5.1f} s, val/acc {halved.accuracy:.4f}",
        flush=True,
    )
