"""A tiny module, callback and Trainer, the shortest run of ``pcinterp train``, and readers of what they log."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytorch_lightning
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

import pcinterp
from pcinterp.recipes.training_cli import train
from tests.support import FEW_POSES, Pooled, cloud

KEY = "sensitivity/rotation"
SAMPLES = [(cloud(40, seed), seed // 4) for seed in range(12)]
SETTINGS = {"num_regions": 4, "poses": FEW_POSES, "fast": False}
TINY = [
    *("--config", "demo", "--data.num_points", "32", "--data.batch_size", "24", "--trainer.accelerator", "cpu"),
    *("--trainer.limit_train_batches", "2", "--trainer.limit_test_batches", "1", "--trainer.num_sanity_val_steps", "0"),
]


def make_module(package=pytorch_lightning, model=Pooled, **methods):
    class Module(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model()

        def forward(self, points):
            return self.model(points)

        def training_step(self, batch, index):
            return F.cross_entropy(self(batch[0]), batch[1])

        def validation_step(self, batch, index):
            self.log("val/seen", 1.0, batch_size=1)

        test_step = validation_step

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.05)

    pytorch_lightning.seed_everything(0, verbose=False)
    return type("Module", (Module,), methods)()


class SampleData(pytorch_lightning.LightningDataModule):
    def train_dataloader(self):
        return DataLoader(SAMPLES, 4)

    val_dataloader = train_dataloader


def make_callback(every_n_epochs=1, **options):
    small = {"clouds": 2, "transforms": ["rotation"], "interactions": False, "settings": SETTINGS, "save": False}
    return pcinterp.AnalysisCallback(every_n_epochs, **small | options)


def make_trainer(root, callbacks, package=pytorch_lightning, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    quiet["enable_checkpointing"] = any(hasattr(callback, "save_top_k") for callback in callbacks)
    return package.Trainer(default_root_dir=root, callbacks=callbacks, **quiet | options)


def fit(trainer, module, samples=SAMPLES, **options):
    trainer.fit(module, DataLoader(samples, 4, shuffle=True), DataLoader(samples, 4), **options)
    return module


def score_of(weights, key=KEY, **options):
    """By the API, for a module or a checkpoint of :func:`make_module`."""
    if not isinstance(module := weights, torch.nn.Module):
        (module := make_module()).load_state_dict(torch.load(weights, weights_only=True)["state_dict"])
    measure, transform = key.split("/")
    clouds = [SAMPLES[0][0], SAMPLES[4][0]]
    settings = SETTINGS | {"transforms": [transform], "interactions": False} | options
    return pcinterp.analyze(module, clouds, [0, 1], "monitor", **settings).summary()[measure][transform]["mean"]


class Rows(pytorch_lightning.loggers.Logger):
    """Keeps what is logged."""

    name, version = "rows", 0

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_hyperparams(self, params):
        pass

    def log_metrics(self, metrics, step):
        self.rows.append(metrics | {"step": step})

    def when(self, key=KEY):
        return [(row["epoch"], row["step"]) for row in self.rows if key in row]


def quietly(out, *arguments, base=TINY):
    off = ["--trainer.logger", "false", "--analysis.every_n_epochs", "0", "--trainer.max_epochs", "1"]
    return train([*base, *off, "--out", str(out), *map(str, arguments)])


def logged_csv(out, key):
    with next(Path(out).glob("logs/*/metrics.csv")).open() as file:
        return [float(row[key]) for row in csv.DictReader(file) if row[key]]


class OfflineRun:
    """What W&B would upload."""

    def __init__(self, folder):
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", folder]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        self.folder, self.config, self.rows, self.artifacts = folder, {}, [], {}
        for record in map(json.loads, lines):
            body = record[record["type"]] if record["type"] in ("run", "config", "history", "artifact") else {}
            self.config |= body.get("config", body).get("update", {})
            self.rows += [body["item"]] if "item" in body else []
            if "manifest" in body:
                self.artifacts[body["name"]] = {entry["path"] for entry in body["manifest"]["contents"]}
            self.id = body.get("run_id") or getattr(self, "id", None)

    @classmethod
    def all_in(cls, out):
        return [cls(folder) for folder in sorted(Path(out).glob("wandb/offline-run-*"))]

    def row(self, key):
        """The last with that key, or with the parts of a panel of that name."""
        return [row for row in self.rows if key in row or f"{key}._type" in row][-1]

    def file(self, key):
        row = self.row(key)
        return (
            self.folder / "files" / (row.get(f"{key}.path") or f"media/object3D/{row[f'{key}.filenames'][0]}")
        ).read_text()
