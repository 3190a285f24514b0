"""Run by ``test_ranks.py``. Lightning starts the second process."""

import json
import sys
from pathlib import Path

from pcinterp.pipeline.analysis import Analysis
from tests.training.helpers import KEY, Rows, fit, make_callback, make_module, make_trainer, quietly

out = Path(sys.argv[1])
analysis = ["--analysis.every_n_epochs", 5, "--analysis.clouds", 3, "--analysis.transforms", "[scale]"]
cli = quietly(out / "run", "--trainer.devices", 2, *analysis, "--analysis.settings", "{regions: 4}")
rank, finish = cli.trainer.global_rank, Analysis._finish


def network(module):
    """In turn: one rank fails alone before the shared work, in its share, and between two exchanges."""

    def failing_in_its_share(points):
        if len(points) > 100:
            raise RuntimeError("in its share")
        return module(points)

    def failing_between(*arguments):
        raise RuntimeError("between exchanges")

    epoch = module.current_epoch if module.global_step else None
    Analysis._finish = failing_between if (epoch, rank) == (2, 0) else finish
    return None if (epoch, rank) == (0, 1) else failing_in_its_share if (epoch, rank) == (1, 1) else module


options = {"devices": 2, "strategy": "ddp", "max_epochs": 4, "log_every_n_steps": 1}
trainer = make_trainer(out, [make_callback(network=network)], logger=Rows(), **options)
fit(trainer, make_module())
trainer.save_checkpoint(out / "last.ckpt")
found = {"logged": trainer.logger.when(), "score": float(trainer.callback_metrics[KEY])}
(out / f"{rank}.json").write_text(json.dumps(found))
