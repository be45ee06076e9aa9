"""On the compiled stepper, a trial's bits depend on its config and data, and on nothing else."""

import faulthandler
import hashlib
import json
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from own_code import Blobs
from stacks import make_config, make_stepper, mixed_stacks
from support import idx_files, record, result, trial_folders, weights, write_files
from tables import birds, save

from mlplab.training.kernels.target import this_machine

# Between them, these use every kernel, random stream, schedule and kind of scaling.
RECIPES = {
    "spirals": "data=spirals data.rows=200 model.hidden_sizes=24x70 schedule=cosine "
    "model.activation=relu,leaky_relu,sigmoid,tanh,gelu,silu,identity",
    "moons": "data=moons data.rows=700 data.batch_size=300 optimizer=adamw schedule=one_cycle "
    "model.norm=layer model.dropout=0.2 loss.label_smoothing=0.1 trainer.gradient_clip_val=0.5 "
    "model.bias_init=uniform seed=0,1",
    "images": "data=mnist data.standardize=false,true data.shift=0,1 data.batch_size=70 "
    "model.hidden_sizes=[],16,150 optimizer.momentum=0.9 optimizer.weight_decay=0.01",
    "edges": "data=mnist data.edges=true data.shift=0,1 model.hidden_sizes=16",
    "table": "data=table data.path=birds.csv data.target=mass data.drop=[seen] data.folds=2 "
    "model.hidden_sizes=40 model.activation=relu model.dropout=0 model.embedding=none average=0 "
    "optimizer=adamw optimizer.lr=0.003 schedule=cosine",
    "embedded": "data=table data.path=birds.csv data.target=species model.hidden_sizes=40x24 "
    "model.embedding=scale,piecewise_linear,periodic model.embedding_dropout=0.1 "
    "optimizer.l1=0.1 average=0.9",
    "textbook": "data=moons data.rows=700 data.batch_size=279 model.hidden_sizes=24x70 "
    "model.activation=prelu,elu,selu,mish optimizer=adam,rmsprop model.norm=batch "
    "model.dropout=[0.2,0] model.init=orthogonal model.init_scale=0.5 schedule=step "
    "loss.class_weight=balanced optimizer.weight_decay=0.01",
    "nesterov": "data=spirals data.rows=200 optimizer.momentum=0.9 optimizer.nesterov=true "
    "loss.class_weight=[1,3] model.activation=selu",
    "bf16": "data=circles data.rows=100 model.init=normal trainer.precision=bf16-mixed",
}
# Every machine must give these. A change to them is a change to users' results: it needs a reason,
# and a line in the changelog.
HASHES = {
    "spirals": "b884a0b2b6f19fa6",
    "moons": "34fcd52b862fe834",
    "images": "727745cda49f84fc",
    "edges": "1bee9a9a4bc82cc9",
    "table": "0883a7c8afa3698b",
    "embedded": "20504a801a241709",
    "textbook": "40e7116dc73eaaee",
    "nesterov": "b6abb0e5ef702a2a",
    "bf16": "0ed0a735b922adea",
}


def sparse_images():
    """Pixels with runs of zeros, from arithmetic alone."""
    places = np.arange(200 * 81).reshape(200, 9, 9)
    return np.where(places // 7 % 3, 0, places * 37 % 256).astype(np.uint8)


def digest(folder):
    found = result(folder)
    assert (found["status"], record(folder)["stepper"]) == ("finished", "compiled")
    hashed = hashlib.sha256(json.dumps([found["history"], found["metrics"]]).encode())
    for tensor in weights(folder).values():
        hashed.update(tensor.numpy().tobytes())
    return hashed.hexdigest()


@pytest.mark.parametrize("name", RECIPES)
def test_these_trainings_have_the_same_bits_on_every_machine(train, name):
    write_files("data", idx_files(images=sparse_images()))
    save(birds())
    trials = trial_folders(train(f"-m {RECIPES[name]} trainer.max_epochs=3"))
    assert hashlib.sha256("".join(map(digest, trials)).encode()).hexdigest()[:16] == HASHES[name]
    # And the last of them as a single run, which is watched, on several threads.
    overrides = " ".join(result(trials[-1])["overrides"][1:])
    for threads in (2, 3):
        alone = train(f"{overrides} workers={threads}", f"alone{threads}")
        assert (record(alone)["threads"], digest(alone)) == (threads, digest(trials[-1]))


def bits(configs, data, threads):
    with make_stepper("compiled", configs, data, threads=threads) as stepper:
        totals = [stepper.train(0), stepper.train(1), stepper.evaluate("val")]
        return [
            [*stepper.snapshot(trial).weights.values(), *(epoch[trial] for epoch in totals)]
            for trial in range(len(configs))
        ]


def as_bytes(tensors):
    return [tensor.nan_to_num().numpy().tobytes() for tensor in tensors]


@settings(max_examples=150)
@given(mixed_stacks([None]))
def test_neighbours_and_threads_change_no_bit(case):
    configs, data = case
    for trial, together in enumerate(bits(configs, data, threads=1)):
        [alone] = bits([configs[trial]], [data[trial]], threads=1 + (trial + len(configs)) % 3)
        assert as_bytes(together) == as_bytes(alone)


@pytest.mark.skipif(
    "+avx512f" not in this_machine().features, reason="there is no older code to try"
)
def test_avx2_code_gives_the_same_bits_and_keeps_within_bounds():
    environment = os.environ | {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
        "NUMBA_BOUNDSCHECK": "1",
        "ATEN_CPU_CAPABILITY": "default",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR AVX512F AVX512_SKX",
    }
    tests = "(every_machine or neighbours) and not bf16"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", tests]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def with_bounds_checked(function):
    """The exit code of a copy of this process, which an index out of bounds would kill."""

    def run():
        os.environ["NUMBA_BOUNDSCHECK"] = "1"
        this_machine.cache_clear()
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        faulthandler.disable()
        function()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    return process.exitcode


def test_no_kernel_goes_out_of_bounds():
    assert with_bounds_checked(test_neighbours_and_threads_change_no_bit) == 0


def test_the_bounds_check_can_fail():
    def read_past_the_last_row():
        data = Blobs(batch_size=8)
        with make_stepper("compiled", [make_config(8)], [data]) as stepper:
            stepper.train(0)
            Path("within").touch()
            data.order = lambda epoch, order=data.order: order(epoch) + 1
            stepper.train(1)

    assert with_bounds_checked(read_past_the_last_row) < 0
    assert Path("within").exists()
