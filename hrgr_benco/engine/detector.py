"""A trained model with its preprocessing: from a photo to its map."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from hrgr_benco.benco import catalog
from hrgr_benco.benco.inference import Inference
from hrgr_benco.benco.inputs import blind_input, collate
from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.config.settings import Settings, validate
from hrgr_benco.data.geometry import Geometry
from hrgr_benco.data.images import decode_rgb, open_image, orientation, turn_upright
from hrgr_benco.engine.checkpoints import Checkpoint, load_checkpoint
from hrgr_benco.engine.loading import to_device
from hrgr_benco.engine.tiling import blend_tiles
from hrgr_benco.engine.world import choose_device
from hrgr_benco.errors import UserError
from hrgr_benco.nn.weights import load_strictly

Photo = str | Path | Image.Image | np.ndarray


def spec_of(name: str, stock_inputs: bool) -> ModelSpec:
    spec = catalog.find_spec(name)
    return spec.stock if stock_inputs and spec.stock else spec


def place(model: nn.Module, spec: ModelSpec, device: torch.device) -> nn.Module:
    layout = torch.channels_last if spec.channels_last else torch.preserve_format
    return model.to(device).to(memory_format=layout)


def read_photo(photo: Photo) -> tuple[np.ndarray, Path | None]:
    """RGB uint8 (H, W, 3) as a viewer shows it, and its file if those are the pixels as stored."""
    if isinstance(photo, np.ndarray):
        if photo.dtype != np.uint8 or not photo.size or photo.shape[2:] not in ((), (3,), (4,)) or photo.ndim < 2:
            raise UserError(f"An array must be uint8 (H, W, 3) RGB or (H, W), not {photo.dtype} {photo.shape}.")
        photo = Image.fromarray(photo)
    if isinstance(photo, Image.Image):
        tag = orientation(photo)
        return turn_upright(decode_rgb(photo), tag), None
    with open_image(photo) as picture:
        tag = orientation(picture)
        return turn_upright(decode_rgb(picture), tag), Path(photo) if tag == 1 else None


class Detector:
    """Finds the tampered pixels of photos.

    detector = Detector.load("best.pth")
    probability = detector("photo.jpg")
    """

    def __init__(
        self,
        model: nn.Module,
        spec: ModelSpec,
        checkpoint: Checkpoint,
        settings: Settings,
        device: torch.device,
    ) -> None:
        assert checkpoint.geometry
        self.model, self.spec, self.checkpoint, self.device = model, spec, checkpoint, device
        self.inference = Inference(model, bf16=settings.precision == "bf16" and not spec.needs_fp32)
        self.geometry = checkpoint.geometry
        if spec.fixed_size:
            self.geometry = Geometry("pad" if self.geometry.resize == "pad" else "square", checkpoint.image_size)
        self._batch_size = settings.test_batch_size

    @classmethod
    def load(cls, checkpoint: str | Path, **flags: Any) -> "Detector":
        """`flags` are those of the command line, such as `device="cpu"` or `image_size=1024`."""
        settings = validate(Settings, flags)
        return cls.from_settings(Path(checkpoint), settings, choose_device(settings.device))

    @classmethod
    def from_settings(cls, path: Path, settings: Settings, device: torch.device) -> "Detector":
        checkpoint = load_checkpoint(path)
        catalog.import_user_modules(settings.import_module)
        name = settings.model or checkpoint.model_name
        saved = checkpoint.geometry
        resize = settings.chosen_resize or (saved and saved.resize)
        size = settings.image_size or (saved and saved.image_size)
        if not (name and resize and size):
            raise UserError(
                f"{path} holds only weights. Say how they were trained: --model, --image_size, "
                "and --if_resizing or --if_padding."
            )
        spec = spec_of(name, checkpoint.stock_inputs)
        recorded = checkpoint.model_arguments if name == checkpoint.model_name else {}
        arguments = catalog.typed_arguments(spec, recorded | settings.model_arguments, type(settings).model_fields)
        built_size = checkpoint.image_size if saved else size
        with torch.random.fork_rng(devices=[]):
            model = catalog.build_model(spec, arguments, built_size, "false")
        load_strictly(model, checkpoint.weights, path)
        checkpoint = replace(
            checkpoint,
            weights={},
            progress=None,
            model_arguments=arguments,
            image_size=built_size,
            geometry=Geometry(resize, size),
        )
        return cls(place(model, spec, device).eval(), spec, checkpoint, settings, device)

    def batch_size(self, geometry: Geometry) -> int:
        """Images of different sizes go one by one, since padding them to one size would change their maps."""
        if not geometry.has_one_size:
            return 1
        pixels = 512 * 512 * (1 if self.device.type == "cpu" else 8)
        return self._batch_size or min(16, max(1, pixels // geometry.image_size**2))

    def inputs(self, images: Sequence[tuple[np.ndarray, Path | None]], geometry: Geometry) -> dict[str, Any]:
        samples = [
            blind_input(self.spec, geometry.view(image, np.zeros(image.shape[:2], np.uint8)), image, file)
            for image, file in images
        ]
        return to_device(collate(samples), self.device)

    @torch.no_grad()
    def maps(self, images: Sequence[tuple[np.ndarray, Path | None]], geometry: Geometry) -> list[np.ndarray]:
        """One batch of what `read_photo` returns, to float32 maps at each image's own size."""
        maps = self.inference(**self.inputs(images, geometry))["pred_mask"]
        return [maps.probability(index, image.shape[:2]) for index, (image, _) in enumerate(images)]

    def tiled_map(self, image: np.ndarray, tile_size: int | None = None) -> np.ndarray:
        side = tile_size or self.checkpoint.image_size
        if self.spec.fixed_size and side != self.geometry.image_size:
            raise UserError(f"{self.spec.name} takes only --tile_size {self.geometry.image_size}.")
        geometry = Geometry("pad" if self.spec.fixed_size else "native", side)
        return blend_tiles(
            image,
            side,
            self.batch_size(Geometry("square", side)),
            lambda tiles: self.maps([(tile, None) for tile in tiles], geometry),
        )

    def __call__(self, photo: Photo, tile: bool = False, tile_size: int | None = None) -> np.ndarray:
        """The chance that each pixel is forged, float32 (H, W), for a path, a PIL image or an RGB array."""
        image, file = read_photo(photo)
        return self.tiled_map(image, tile_size) if tile or tile_size else self.maps([(image, file)], self.geometry)[0]
