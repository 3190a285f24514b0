"""The memory that each backbone's CUDA route moves, counted on the ``meta`` device. It needs no GPU."""

import torch

from benchmarks.card import CARD, Card, pretend_card
from benchmarks.common import even_coalitions, show
from pcinterp.games.collapsed import CollapsedScorer
from pcinterp.games.play import Play
from pcinterp.networks import BACKBONES
from pcinterp.ops import backend

TARGETS = {"pointnet": 2.2 * 2 / 3, "pointconv": 26 / 3, "dgcnn": 40 / 3}  # MiB a coalition


def counted(arch: str, coalitions: int) -> Card:
    """What the card is asked for so many coalitions of all sizes, of 1,024 points and in float16."""
    path = BACKBONES[arch]().eval().to(CARD).fast_path(backend(CARD, "triton"), torch.float16)
    play = Play.every(torch.rand(1, 1024, 3), torch.arange(1024) % 32, even_coalitions(coalitions))
    with torch.no_grad(), pretend_card(with_values=False) as card:
        CollapsedScorer(path, CARD, "triton", torch.float16, None).logits(play)
    return card


def main(coalitions: int = 16_384) -> None:
    rows = []
    for arch in BACKBONES:
        card = counted(arch, coalitions)
        total, chunks = card.traffic.total(), card.calls["scatter"]  # a chunk is packed with one scatter
        rows.append(
            {"network": arch, "coalitions a chunk": f"{coalitions / chunks:,.0f}"}
            | {"launches a chunk": f"{card.calls.total() / chunks:.0f}", "waits": len(card.waits)}
            | {"MiB a coalition": f"{total / coalitions / 2**20:.2f}"}
            | {"target": f"{TARGETS[arch]:.2f}" if arch in TARGETS else ""}
            | {"largest parts": ", ".join(f"{name} {size / total:.0%}" for name, size in card.traffic.most_common(4))}
        )
    show("Memory traffic of the CUDA route, with each operand of a launch counted once", rows)
