import gzip
import hashlib

import pytest
import torch
from own_code import Blobs
from pytorch_lightning import LightningModule, Trainer
from stacks import check_twins, make_config
from support import idx_files, result, write_files
from torchvision import datasets

from mlplab.data import KMNIST, MNIST, Dataset, FashionMNIST, Rows, Spirals, TensorDataModule
from mlplab.errors import InputError


def epoch(loader):
    return [torch.cat(parts) for parts in zip(*loader, strict=True)]


@pytest.mark.parametrize("name", ["xor", "spirals", "moons", "circles"])
def test_choosing_a_data_set_alone_learns_it(train, name):
    metrics = result(train(f"data={name} watch=false"))["metrics"]
    assert metrics["test/acc"] >= (1 if name == "xor" else 0.97)


def test_splits_depend_on_split_seed_alone():
    assert Spirals(seed=1).info == Spirals(seed=2, batch_size=7).info
    assert Spirals(split_seed=1).info.hash != Spirals(split_seed=2).info.hash


def test_no_row_is_in_two_splits():
    rows = Spirals().splits.rows
    assert len(torch.cat([split.x for split in rows.values()]).unique(dim=0)) == 2000


def test_each_epoch_serves_every_row_once_in_a_new_order():
    data = Blobs(rows=50, batch_size=8, val_fraction=0)
    loader = data.train_dataloader()
    first, second = epoch(loader)[0], epoch(loader)[0]
    assert len(loader) == 7
    assert not torch.equal(first, second)
    assert torch.equal(first.unique(dim=0), data.splits.rows["train"].x.unique(dim=0))
    assert torch.equal(
        first, epoch(Blobs(rows=50, batch_size=13, val_fraction=0).train_dataloader())[0]
    )


def test_standardizing_is_fitted_on_the_training_rows():
    data = Spirals(standardize=True, val_fraction=0.5)
    x, _ = epoch(data.train_dataloader())
    torch.testing.assert_close(torch.std_mean(x, 0, correction=0), (torch.ones(2), torch.zeros(2)))
    assert epoch(data.val_dataloader())[0].mean(0).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (torch.zeros(2, 3), [0, 2], "labels from 0 to 2"),
        (torch.zeros(2, 3), [-1, 1], "labels from -1 to 1"),
        (torch.zeros(2, 4), [0, 1], r"should be \[2, 3\]"),
        (torch.zeros(1, 3), [0, 1], "y of shape"),
    ],
)
def test_rows_that_do_not_fit_together_are_refused(x, y, words):
    class Own(TensorDataModule):
        def load(self):
            train = Rows(torch.zeros(20, 3), torch.arange(20) % 2)
            return Dataset(train, Rows(x, torch.tensor(y)), ["a", "b"])

    with pytest.raises(InputError, match=f"Own: its test rows.*{words}"):
        Own().test_dataloader()


def test_a_users_own_augmentation_reaches_the_compiled_stepper():
    class Noisy(Blobs):
        def augment(self, x, draws):
            return x + draws[:, :1]

    config = make_config(500, trainer={"precision": "64-true"}, hidden_sizes=4, dropout=0.1)
    check_twins("compiled", [config], [Noisy(2500, batch_size=500)])


def test_a_datamodule_works_in_a_plain_trainer():
    seen = []

    class Module(LightningModule):
        def test_step(self, batch):
            seen.append(len(batch[1]))

    Trainer(logger=False, enable_progress_bar=False).test(
        Module(), Spirals(rows=300), verbose=False
    )
    assert seen == [256, 44]


def test_augmentation_shifts_and_flips_training_images_only(tmp_path):
    write_files(tmp_path, idx_files(rows=400))
    plain, varied = MNIST(root=tmp_path), MNIST(root=tmp_path, shift=1, flip=True)
    moves = set()
    for image, found in zip(
        *(epoch(d.train_dataloader())[0] for d in (plain, varied)), strict=True
    ):
        framed = torch.nn.functional.pad(image, [1] * 4)
        crops = {(i, j): framed[:, i : i + 6, j : j + 6] for i in range(3) for j in range(3)}
        [move] = [
            (*corner, flipped)
            for corner, crop in crops.items()
            for flipped in (False, True)
            if torch.equal(found, crop.flip(2) if flipped else crop)
        ]
        moves.add(move)
    assert len(moves) == 18
    assert torch.equal(epoch(plain.val_dataloader())[0], epoch(varied.val_dataloader())[0])


@pytest.mark.parametrize("kind", [FashionMNIST, MNIST, KMNIST])
def test_a_torchvision_folder_gives_what_torchvision_reads(tmp_path, kind):
    unpacked = {name[:-3]: gzip.decompress(content) for name, content in idx_files().items()}
    write_files(tmp_path / kind.title / "raw", unpacked)
    theirs = getattr(datasets, kind.title)(tmp_path, train=False)
    x, y = epoch(kind(root=tmp_path).test_dataloader())
    assert torch.equal(x[:, 0], theirs.data / 255)
    assert torch.equal(y, theirs.targets)
    assert all(
        name.startswith(ours) for name, ours in zip(theirs.classes, kind.classes, strict=True)
    )


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-20], lambda b: b"", lambda b: b[:30] + b"!" * 40 + b[70:]]
)
def test_a_damaged_file_is_named(tmp_path, damage):
    files = idx_files()
    files["t10k-images-idx3-ubyte.gz"] = damage(files["t10k-images-idx3-ubyte.gz"])
    write_files(tmp_path, files)
    with pytest.raises(InputError, match=r"t10k-images-idx3-ubyte\.gz is damaged"):
        MNIST(root=tmp_path).load()


def test_the_system_copy_is_the_real_fashion_mnist(fashion_mnist):
    data = FashionMNIST().load()
    header = b"".join(n.to_bytes(4) for n in (0x803, 60_000, 28, 28))
    found = hashlib.md5(header + data.train.x.numpy().tobytes()).hexdigest()
    assert found == "f4a8712d7a061bf5bd6d2ca38dc4d50a"
    assert data.test.y.bincount().tolist() == [1000] * 10
