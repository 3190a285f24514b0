"""Takes the clouds to analyse from a Trainer's data, as its validation or test step would get them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning_fabric.utilities import move_data_to_device

from pcinterp.data.catalogue import identify
from pcinterp.data.cloud_set import CloudSet
from pcinterp.memory.batches import Unpack
from pcinterp.memory.datasets import Sampled, read_dataset


def first_loader(trainer: Any, split: str) -> Any:
    """That of ``val`` or ``test``, or None. Every rank has to ask."""
    with _evaluating(trainer):
        loaders = trainer.test_dataloaders if split == "test" else _validation_loaders(trainer)
    loaders = getattr(loaders, "iterables", loaders)  # a CombinedLoader
    while isinstance(loaders, Mapping | list | tuple):
        loaders = next(iter(loaders.values() if isinstance(loaders, Mapping) else loaders), None)
    return loaders


def _validation_loaders(trainer: Any) -> Any:
    """Lightning only asks for them once a validation is near."""
    if trainer.val_dataloaders is None:
        if _defines(trainer.datamodule, "val_dataloader"):
            return trainer.datamodule.val_dataloader()
        if trainer.enable_validation:
            trainer.fit_loop.epoch_loop.val_loop.setup_data()
    return trainer.val_dataloaders


def read_samples(
    trainer: Any, loader: Any, split: str, network: Callable[..., Any], wanted: int | None, unpack: Unpack | None
) -> Sampled:
    module, datamodule = trainer.lightning_module, trainer.datamodule

    def hook(name: str) -> Any:
        return getattr(datamodule if _defines(datamodule, name) else module, name)

    def as_in_a_step(batch: Any) -> Any:
        batch = hook("transfer_batch_to_device")(hook("on_before_batch_transfer")(batch, 0), module.device, 0)
        return move_data_to_device(hook("on_after_batch_transfer")(batch, 0), module.device)

    with _evaluating(trainer):
        return _described(read_dataset(loader, network, wanted or 0, unpack, as_in_a_step), datamodule, split)


def _described(sampled: Sampled, datamodule: Any, split: str) -> Sampled:
    """With what the DataModule says about its data. Ours say all that ``pcinterp analyze`` would record."""
    known: dict[str, Any] = {"split": split}
    names = getattr(datamodule, "classes", None)
    if not isinstance(names, list | tuple):
        names = None if sampled.named else sampled.clouds.classes
    if names:
        known["classes"] = classes = list(map(str, names))
        known["dataset"] = identify(classes)
    up = None
    if isinstance(splits := getattr(datamodule, "splits", None), dict) and isinstance(splits.get(split), CloudSet):
        source, preprocessing = splits[split], datamodule.provenance["preprocessing"]
        known |= {"origin": Path(source.origin).absolute().name, "dataset": source.dataset}
        known["preprocessing"], up = preprocessing, preprocessing["up"]
    # Labels that are numbers are those that the network is trained on, so there are no names to match.
    clouds = replace(sampled.clouds, classes=sampled.clouds.classes if sampled.named else None, up=up)
    return replace(sampled, clouds=clouds, known=known)


def _defines(datamodule: Any, hook: str) -> bool:
    return datamodule is not None and not getattr(getattr(datamodule, hook), "__qualname__", "").startswith("DataHooks")


@contextmanager
def _evaluating(trainer: Any) -> Iterator[None]:
    """Hooks often augment a batch ``if self.trainer.training``."""
    stage = trainer.state.stage
    trainer.validating = not trainer.testing
    try:
        yield
    finally:
        trainer.state.stage = stage
