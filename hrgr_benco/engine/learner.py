"""One optimiser step: forward, backward, and the guard that keeps non-finite values out of the model."""

import random
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.config.settings import TrainSettings
from hrgr_benco.engine.world import World
from hrgr_benco.errors import UserError

_MOST_SKIPS_IN_A_ROW = 10


def seed_everything(*keys: int) -> None:
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _optimizer(model: nn.Module, settings: TrainSettings, device: torch.device) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            pretrained = name.startswith("backbone.") and not name.startswith("backbone.pyramid.")
            key = (
                settings.weight_decay if parameter.ndim > 1 else 0,
                settings.backbone_lr_scale if pretrained else 1,
            )
            groups.setdefault(key, []).append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "weight_decay": decay, "lr_scale": scale} for (decay, scale), group in groups.items()],
        fused=device.type != "mps",
    )


class Learner(nn.Module):
    """Stands in for the model in BenCo's loop."""

    def __init__(
        self,
        model: nn.Module,
        spec: ModelSpec,
        settings: TrainSettings,
        world: World,
        bf16: bool,
        compiled: bool,
    ) -> None:
        super().__init__()
        self.model, self.spec, self.settings, self.world, self.bf16 = model, spec, settings, world, bf16
        self.optimizer = _optimizer(model, settings, world.device)
        network: Any = model
        if world.size > 1:
            unused = spec.has_unused_parameters or settings.find_unused_parameters
            network = DistributedDataParallel(model, find_unused_parameters=unused)
        self.network: Any = torch.compile(network) if compiled else network
        self.passes = self.skips_in_a_row = 0
        self.losses: dict[str, Tensor] = {}
        self._good_buffers = [buffer.clone() for buffer in self._running_statistics()]

    def _running_statistics(self) -> list[Tensor]:
        return [buffer for buffer in self.model.buffers() if buffer.is_floating_point()]

    def forward(self, image: Tensor, **inputs: Any) -> dict[str, Any]:
        if not self.spec.needs_targets:  # File names would make torch.compile start over on every batch.
            inputs = {key: inputs[key] for key in ("mask", "shape_mask")}
        self.passes += 1
        accumulating = self.world.size > 1 and self.passes % self.settings.accum_iter
        with (
            self.network.no_sync() if accumulating else nullcontext(),
            torch.autocast(image.device.type, torch.bfloat16, enabled=self.bf16),
        ):
            output = self.network(image=image, **inputs)
        for name, loss in (output["visual_loss"] | {"loss": output["backward_loss"]}).items():
            self.losses[name] = self.losses.get(name, 0) + loss.detach().float().mean() / self.settings.accum_iter
        # BenCo's loop must read some value. One on the CPU spares it a wait between forward and backward.
        return {"backward_loss": output["backward_loss"], "visual_loss": {"unused": torch.zeros(())}}

    def step(self, lr: float, wants_to_stop: bool) -> tuple[dict[str, float] | None, bool]:
        """Apply the gradients, unless any process met a non-finite value.

        Returns the step's losses, or None if it was skipped, and whether any process wants to stop.
        """
        parameters = [parameter for parameter in self.model.parameters() if parameter.grad is not None]
        norm = nn.utils.get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
        buffers = self._running_statistics()
        report = torch.stack([*self.losses.values(), norm.float(), torch.full_like(norm.float(), wants_to_stop)])
        if self.world.size > 1:
            distributed.all_reduce(report)
        *values, norm_value, stop = (report / self.world.size).tolist()
        losses, self.losses = dict(zip(self.losses, values, strict=True)), {}

        if not np.isfinite([losses["loss"], norm_value]).all():
            # The forward pass has already written into batch norm's statistics.
            self._copy(self._good_buffers, into=buffers)
            self.skips_in_a_row += 1
            if self.skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
                raise UserError(
                    f"The loss or its gradient was not finite in {self.skips_in_a_row} steps in a row. None of them "
                    "reached the weights. Try a lower --lr, --precision fp32 or --clip_grad 1."
                )
            return None, stop > 0
        if self.settings.clip_grad:
            nn.utils.clip_grads_with_norm_(parameters, self.settings.clip_grad, norm)
        for group in self.optimizer.param_groups:
            group["lr"] = lr * group["lr_scale"]
        self.optimizer.step()
        self._copy(buffers, into=self._good_buffers)
        self.skips_in_a_row = 0
        return {name: value for name, value in losses.items() if np.isfinite(value)}, stop > 0

    @staticmethod
    def _copy(sources: list[Tensor], into: list[Tensor]) -> None:
        if sources:
            torch._foreach_copy_(into, sources)

    def share_statistics(self) -> None:
        """Give every process the first one's running statistics, which are the ones that get saved."""
        if self.world.size > 1:
            for buffer in self.model.buffers():
                distributed.broadcast(buffer, 0)
