"""`benco export`: a checkpoint as one ONNX file of standard operators."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from hrgr_benco.benco.quiet import quietly
from hrgr_benco.config.settings import ExportSettings
from hrgr_benco.data.geometry import IMAGENET_MEAN, IMAGENET_STD
from hrgr_benco.data.images import read_image
from hrgr_benco.data.synth import demo_photos
from hrgr_benco.engine.detector import Detector
from hrgr_benco.errors import UserError
from hrgr_benco.files import atomic_write, refuse_to_overwrite
from hrgr_benco.ops.conv.reference import resize

_LARGEST_MEAN_DIFFERENCE = 1e-3


class _PixelsToMap(nn.Module):
    """With the normalisation inside, so that users of the file cannot get it wrong."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.pixel_mean, self.pixel_std = (
            nn.Buffer(torch.tensor(x, dtype=torch.float32)) for x in (IMAGENET_MEAN, IMAGENET_STD)
        )

    def forward(self, image: Tensor) -> Tensor:
        """uint8 (H, W, 3) RGB -> probability (H, W)."""
        return self.model(((image.float() - self.pixel_mean) / self.pixel_std).permute(2, 0, 1)[None])["pred_mask"][
            0, 0
        ]


@torch.no_grad()
def run_export(settings: ExportSettings) -> None:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError("Exporting needs three more packages: pip install onnx onnxscript onnxruntime")
    import onnxruntime
    from onnxscript import optimizer

    if settings.output.resolve() == settings.checkpoint.resolve():
        raise UserError("--output must not be the checkpoint.")
    refuse_to_overwrite([settings.output], settings.overwrite)
    detector = Detector.from_settings(settings.checkpoint, settings, torch.device("cpu"))
    if detector.spec.needs_targets:
        raise UserError(f"HRGR, UPerNet and HGCN-Net can be exported; {detector.spec.name} cannot.")
    size = [side or detector.geometry.image_size for side in (settings.height, settings.width)]
    photo = torch.from_numpy(read_image(demo_photos()[0])).permute(2, 0, 1)[None]
    image = resize(photo.float(), size)[0].permute(1, 2, 0).to(torch.uint8).contiguous()

    network = _PixelsToMap(detector.model).eval()
    # Only constants are folded: the full optimiser takes the partition's tiny divisor guards for zero and removes them.
    with quietly():
        program = torch.onnx.export(
            network,
            (image,),
            input_names=["image"],
            output_names=["probability"],
            dynamo=True,
            verbose=False,
            optimize=False,
        )
    assert program is not None
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    proto = program.model_proto
    for node in proto.graph.node:  # They hold stack traces, with paths of the exporting machine.
        del node.metadata_props[:]
    content = proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = float(np.abs(session.run(None, {"image": image.numpy()})[0] - network(image).numpy()).mean())
    if not difference < _LARGEST_MEAN_DIFFERENCE:
        raise UserError(f"The exported map differs from PyTorch's by a mean of {difference:.1e}; nothing was written.")
    with atomic_write(settings.output) as file:
        file.write(content)
    print(
        f"Wrote {settings.output}: uint8 RGB `image` ({size[0]}, {size[1]}, 3) to `probability`. "
        f"Mean difference from PyTorch on a sample photo: {difference:.1e}"
    )
