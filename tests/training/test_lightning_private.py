"""What mlplab relies on in Lightning's private API."""

import re
import signal
from pathlib import Path

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loggers import CSVLogger

import mlplab
from mlplab.training import lightning_private as private
from mlplab.training.trainer import quiet_lightning


class Hooked(LightningModule):
    def __init__(self, at_start, at_epoch_end):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.at_start, self.at_epoch_end, self.validated = at_start, at_epoch_end, []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def training_step(self, batch):
        return self.weight * batch

    def validation_step(self, batch):
        self.validated.append(self.current_epoch)

    def on_train_start(self):
        self.at_start(self.trainer)

    def on_train_epoch_end(self):
        self.at_epoch_end(self.trainer)


def fit(before=id, at_start=id, at_epoch_end=id, **options):
    """Up to four epochs of two steps."""
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    with quiet_lightning():
        trainer = Trainer(
            accelerator="cpu", max_epochs=4, num_sanity_val_steps=0, **quiet, **options
        )
        before(trainer)
        trainer.fit(Hooked(at_start, at_epoch_end), range(2), range(1))
    return trainer


def test_a_fit_goes_on_from_an_epoch_and_its_steps():
    trainer = fit(
        lambda t: private.start_at_epoch(t, 2), lambda t: private.set_step_counts(t, [40, 30])
    )
    assert trainer.lightning_module.validated == [2, 3]
    assert private.step_counts(trainer) == [44, 34]


def test_a_request_to_stop_waits_for_min_epochs_but_stop_now_does_not():
    stopping = []

    def ask(trainer):
        trainer.should_stop = True
        stopping.append(private.is_stopping_early(trainer))

    fit(at_epoch_end=ask, min_epochs=2)
    assert stopping == [False, True]
    assert fit(at_epoch_end=private.stop_now, min_epochs=3, min_steps=5).global_step == 2


def test_a_skipped_validation_can_be_run():
    trainer = fit(at_epoch_end=private.validate_now, check_val_every_n_epoch=9)
    assert trainer.lightning_module.validated == [0, 1, 2, 3]


def test_sigterm_keeps_its_handler():
    handlers = [signal.getsignal(signal.SIGTERM)]
    fit(private.leave_signals_alone, lambda _: handlers.append(signal.getsignal(signal.SIGTERM)))
    assert handlers[0] == handlers[1]


def test_two_loggers_take_two_folders():
    loggers = [CSVLogger("logs"), CSVLogger("logs")]
    for logger in loggers:
        private.take_own_folder(logger)
    assert [logger.version for logger in loggers] == [0, 1]


def test_no_other_file_reaches_into_lightning():
    private_name = re.compile(r"fit_loop|\b(trainer|logger)\._")
    sources = Path(mlplab.__file__).parent.rglob("*.py")
    found = [path.name for path in sources if private_name.search(path.read_text())]
    assert found == ["lightning_private.py"]
