"""mlplab beside the Loop baseline, on shapes other than the targets'. See docs/speed.md."""

import struct
import sys
import tempfile
from pathlib import Path

from timing import run_baseline, run_mlplab
from workloads import UNTUNED, read_images

for name in sys.argv[1:] or UNTUNED:
    workload = UNTUNED[name]
    with tempfile.TemporaryDirectory() as root:
        for part in ("train", "t10k") if workload.image != (28, 28) or workload.noisy else ():
            images = read_images(f"{part}-images-idx3-ubyte.gz", workload)
            header = struct.pack(">4I", 0x803, *images.shape)
            Path(root, f"{part}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        ours = run_mlplab([*workload.overrides, f"data.root={root}"])
    loop = run_baseline("Loop", name)
    print(
        f"{name:14}{len(workload.trials):3} trials  mlplab {ours.seconds:5.1f} s  "
        f"Loop {loop.seconds:5.1f} s  {loop.seconds / ours.seconds:.2f}x  "
        f"val/acc {ours.accuracy:.3f} and {loop.accuracy:.3f}",
        flush=True,
    )
