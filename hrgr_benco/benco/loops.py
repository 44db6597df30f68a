"""BenCo's training and testing loops, made to run on any device and under any launcher."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from hrgr_benco.benco.inference import Inference, Maps
from hrgr_benco.benco.quiet import quietly

with quietly():
    from IMDLBenCo.evaluation import AbstractEvaluator, PixelAUC, PixelF1, PixelIOU
    from IMDLBenCo.training_scripts.tester import tester
    from IMDLBenCo.training_scripts.trainer import trainer
    from IMDLBenCo.training_scripts.utils import misc

# Called for each image with its index in the dataset, its map, its mask and the model's own image score.
ImageConsumer = Callable[[int, np.ndarray, np.ndarray, float | None], None]


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


@contextmanager
def _portable(device: torch.device) -> Iterator[None]:
    """The loops assume CUDA when they wait and when they average their logs, and they print every 20 steps."""
    with ExitStack() as patches:
        if device.type != "cuda":
            patches.enter_context(mock.patch.object(torch.cuda, "synchronize", _nothing))
        patches.enter_context(mock.patch.object(misc.SmoothedValue, "synchronize_between_processes", _nothing))
        patches.enter_context(mock.patch.object(misc, "all_reduce_mean", _nothing))
        for module in (trainer, tester, misc):
            patches.enter_context(mock.patch.object(module, "print", _nothing, create=True))
        yield


def train_on(
    batches: Iterable[dict[str, Any]],
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    learn: Callable[..., None],
    device: torch.device,
    accum_iter: int,
    if_predict_label: bool,
) -> None:
    """`train_one_epoch` over `batches`, which must have a length.

    `learn` takes the place of BenCo's loss scaler. It sets the learning rate itself, so BenCo's is a stand-in;
    `model` chooses its own precision, since BenCo's autocast is fp16.
    """
    args = Namespace(
        accum_iter=accum_iter,
        if_predict_label=if_predict_label,
        if_not_amp=True,
        lr=0,
        min_lr=0,
        warmup_epochs=0,
        epochs=1,
    )
    with _portable(device):
        trainer.train_one_epoch(model, batches, optimizer, device, 0, learn, args=args)


class _PerImageEvaluator(AbstractEvaluator):
    """Hands on each map at the size of its mask. BenCo's own evaluators keep only a running mean."""

    def __init__(self, consume: ImageConsumer) -> None:
        super().__init__()
        self.name, self.consume, self.count = "images", consume, 0

    def batch_update(
        self,
        predict: Maps,
        predict_label: Tensor | None,
        truth: list[np.ndarray],
        index: Tensor,
        **inputs: Any,
    ) -> None:
        for slot, mask in enumerate(truth):
            own_score = None if predict_label is None else float(predict_label[slot])
            self.consume(int(index[slot]), predict.probability(slot, mask.shape), mask, own_score)
        self.count += len(truth)

    def epoch_update(self) -> int:
        return self.count

    def recovery(self) -> None:
        pass


def predict_on(loader: DataLoader, model: Inference, device: torch.device, consume: ImageConsumer) -> None:
    """`test_one_epoch` over every image of `loader`, once each."""
    # As a distributed run, BenCo would score a tail of the images twice. Processes share out the images instead.
    args = Namespace(no_model_eval=False, distributed=False, test_batch_size=loader.batch_size)
    if len(loader):
        with _portable(device):
            tester.test_one_epoch(model, loader, [_PerImageEvaluator(consume)], device, 0, args=args)


def benco_scores(probability: np.ndarray, mask: np.ndarray) -> dict[str, float | None]:
    """One map's F1, AUC and IoU by BenCo's own evaluators, whose AUC breaks ties arbitrarily."""
    predict, truth = (torch.from_numpy(x.astype(np.float32))[None, None] for x in (probability, mask))
    evaluators = {"f1": PixelF1(), "auc": PixelAUC(), "iou": PixelIOU()}
    scores = {name: float(evaluator.batch_update(predict, truth)[0]) for name, evaluator in evaluators.items()}
    return {name: None if np.isnan(score) else score for name, score in scores.items()}
