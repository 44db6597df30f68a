"""Every command's settings. A field is a flag and a recipe key of the same name; its docstring is its help."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from hrgr_benco.errors import UserError

Resize = Literal["square", "aspect", "pad", "native"]
ImageSize = Annotated[int, Field(ge=32, le=8192)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Settings(BaseModel):
    # Validators are built on first use, which keeps `--help` quick.
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True, allow_inf_nan=False, frozen=True)

    rivals: ClassVar[tuple[tuple[str, ...], ...]] = (("resize", "if_resizing", "if_padding"),)
    """Groups of settings that say one thing in different ways."""

    model: str | None = None
    """A name from `benco models`. A checkpoint knows its own."""
    model_arguments: dict[str, Any] = {}
    import_module: Texts = []
    """Modules or .py files that register your own models with BenCo."""
    image_size: ImageSize | None = None
    """The side of the network's input. A checkpoint knows its own."""
    resize: Resize | None = None
    """How an image reaches the network outside training. A checkpoint knows its own."""
    if_resizing: bool = False
    """BenCo's name for --resize square."""
    if_padding: bool = False
    """BenCo's name for --resize pad."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """bf16 is faster on a GPU, and changes maps slightly."""
    test_batch_size: PositiveInt | None = None
    """Images per pass outside training. Default: as many as make 512×512 pixels, 8 times that on a GPU; at most 16."""
    num_workers: NonNegativeInt | None = None
    """Processes that load images. Default: up to 8 with a GPU, none without."""
    overwrite: bool = False
    """Replace what an earlier run left in the output folder."""

    @property
    def chosen_resize(self) -> Resize | None:
        return "square" if self.if_resizing else "pad" if self.if_padding else self.resize


class ScoringSettings(Settings):
    test_data_path: Texts
    """Datasets as downloaded, Tp/ + Gt/ folders, or BenCo's JSON files."""
    output_dir: Path
    """Where the results go."""
    skip_bad: bool = False
    """Score the usable pairs even if some are not; the results carry the count."""
    protocol: Literal["original", "benco"] = "original"
    """Score at each image's original resolution, or with BenCo's evaluators on the resized mask."""
    image_score: Literal["map", "head"] = "map"
    """An image's score is its map's peak, or the output of the model's own detection head."""


class TestSettings(ScoringSettings):
    checkpoint: Path | None = None
    """Ours, the HRGR authors' or stock BenCo's."""
    pred_dir: Path | None = None
    """Score the 8-bit maps in this folder instead, saved by any tool."""
    pred_frame: Literal["stored", "upright"] | None = None
    """How that tool read photos with an EXIF orientation. Needed only where a map's shape cannot tell."""
    save_maps: bool = True
    """Keep each image's map, for the gallery of `benco compare`."""


class RobustSettings(ScoringSettings):
    checkpoint: Path
    """Ours, the HRGR authors' or stock BenCo's."""
    suite: Texts = ["hrgr"]
    """One or more of hrgr, hgcn and benco."""
    seed: Seed = 42
    """Seeds the noise."""


class PredictSettings(Settings):
    checkpoint: Path
    """Ours, the HRGR authors' or stock BenCo's."""
    output_dir: Path
    """Where maps, overlays, scores and the page go."""
    tile: bool = False
    """Analyse at native resolution, in blended tiles."""
    tile_size: Annotated[int, Field(ge=32, le=2048)] | None = None
    """The side of a tile; implies --tile. Default: the checkpoint's image size."""
    draw_regions: bool = False
    """Also draw HRGR's regions and graph at each level."""


class ExportSettings(Settings):
    checkpoint: Path
    """Ours, the HRGR authors' or stock BenCo's."""
    output: Path
    """The .onnx file to write."""
    height: ImageSize | None = None
    """The input's height. Default: the checkpoint's image size."""
    width: ImageSize | None = None
    """The input's width. Default: the checkpoint's image size."""


class TrainSettings(Settings):
    rivals = (
        *Settings.rivals,
        ("max_iters", "epochs"),
        ("warmup_iters", "warmup_epochs"),
        ("val_every", "test_period"),
        ("lr", "blr"),
        ("precision", "if_not_amp"),
    )

    model: str | None = None
    """A name from `benco models`. Default: that of --init_from, else HRGR_InternT."""
    config: str | None = None
    """A recipe: a YAML file, or the name of one that ships in configs/. Flags beat it."""
    pretrained: str | None = None
    """The backbone's starting weights: true (the default) downloads them, false draws them, or a file."""
    init_from: Path | None = None
    """Start from all the weights of this checkpoint."""
    resume: str | None = None
    """Continue from this last.pth. With auto: continue the run in --output_dir if there is one."""
    freeze_partition: Literal["auto", "true", "false"] = "false"
    """Keep HRGR's φ fixed. auto does as the authors: with --init_from, on InternImage and ResNet."""

    data_path: Texts = []
    """Training sets. Without any data, a short demo runs."""
    val_data_path: Texts = []
    """Sets on which best.pth is chosen. Default: a seeded part of the training data."""
    val_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The size of that part; at most about 500 images are set aside."""
    test_data_path: Texts = []
    """Sets on which best.pth is scored, once, at the end."""
    skip_bad: bool = False
    """Test on the usable pairs even if some are not."""
    synthetic_photos: Texts = []
    """Folders of authentic photos from which forgeries are made on the fly."""
    synthetic_fraction: Fraction = 0.5
    """Their share of the training samples, when there is a --data_path too."""

    image_size: ImageSize = 512
    """The side of the network's input."""
    resize: Resize | None = None
    """How an image reaches the network outside training. Default: square."""
    test_scale: PositiveInt = 1
    """Validate and test at this multiple of the image size."""
    augmentation: Literal["paper", "benco", "hgcn", "crop", "flip", "none"] | None = None
    """Default: paper; benco with --if_resizing or --if_padding."""
    edge_mask_width: PositiveInt | None = None
    """The width of the edge mask, for models that read one."""

    batch_size: PositiveInt = 10
    """Images per process and pass."""
    accum_iter: PositiveInt = 1
    """Passes per optimiser step."""
    max_iters: PositiveInt = 40_000
    """Optimiser steps."""
    epochs: PositiveFloat | None = None
    """The run's length in passes over the data instead."""
    lr: PositiveFloat = 6e-5
    """AdamW's peak learning rate."""
    blr: PositiveFloat | None = None
    """The peak learning rate per 256 images of a step instead."""
    backbone_lr_scale: NonNegativeFloat = 1.0
    """The factor on the learning rate of the model's `backbone`."""
    min_lr: NonNegativeFloat = 0.0
    """The learning rate at the end."""
    schedule: Literal["linear", "cosine", "step"] | None = None
    """The decay; step is 6% every two epochs. Default: linear; cosine with --if_resizing or --if_padding."""
    warmup_iters: NonNegativeInt | None = None
    """Steps of warm-up, at most half the run. Default: 1,500, at most a tenth of the run."""
    warmup_epochs: NonNegativeFloat | None = None
    """The warm-up in epochs instead."""
    weight_decay: NonNegativeFloat = 0.05
    """Applied to every tensor of more than one dimension."""
    clip_grad: PositiveFloat | None = None
    """The largest gradient norm."""
    seed: Seed = 42
    """Seeds the weights, the data order, the augmentation and the validation split."""

    val_every: PositiveInt | None = None
    """Steps between validations. Default: a tenth of the run."""
    test_period: PositiveInt | None = None
    """Epochs between validations instead."""
    val_metric: Literal["f1", "auc", "iou", "mcc", "f1_eer", "f1_best"] = "auc"
    """The validation score that chooses best.pth."""
    save_every: PositiveInt | None = None
    """Steps between saves of last.pth, besides each new best and every 5 minutes."""
    output_dir: Path | None = None
    """Default: a new folder under outputs/."""
    log_dir: Path | None = None
    """Where TensorBoard events go. Default: the output folder."""

    precision: Literal["auto", "fp32", "bf16"] = "auto"  # type: ignore[assignment]
    """auto is bf16 on a GPU that has it, else fp32. The final test is always in fp32."""
    if_not_amp: bool = False
    """BenCo's name for --precision fp32."""
    compile: Literal["auto", "true", "false"] = "auto"
    """Use torch.compile. auto does for HRGR and UPerNet on a GPU, from 2,000 steps."""
    find_unused_parameters: bool = False
    """For a model of your own whose loss leaves out some parameters, under torchrun."""
    if_predict_label: bool = False
    """Passed on to the model, as BenCo does."""

    # BenCo's launch and logging flags. Its scripts keep working, and the environment or checkpoint decides instead.
    no_model_eval: bool = False
    log_per_epoch_count: int = 20
    start_epoch: int = 0
    pin_mem: bool = False
    no_pin_mem: bool = False
    world_size: int = 1
    local_rank: int = -1
    dist_on_itp: bool = False
    dist_url: str = "env://"

    @property
    def in_benco_style(self) -> bool:
        """Every BenCo script gives one of these flags, and expects BenCo's augmentation and schedule."""
        return self.if_resizing or self.if_padding

    @property
    def chosen_augmentation(self) -> str:
        return self.augmentation or ("benco" if self.in_benco_style else "paper")


AnySettings = TypeVar("AnySettings", bound=Settings)


def merge(kind: type[Settings], *layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers beat earlier ones, also where they use a rival setting: --epochs beats a recipe's max_iters."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for group in kind.rivals:
            given = [name for name in group if str(layer.get(name)).lower() not in ("none", "false")]
            if len(given) > 1:
                raise UserError(f"Give either --{given[0]} or --{given[1]}, not both.")
            if given:
                merged = {name: value for name, value in merged.items() if name not in group}
        merged |= layer
    return merged


def validate(kind: type[AnySettings], values: Mapping[str, Any]) -> AnySettings:
    """Typed settings. Names that `kind` lacks are kept as the model's arguments, and checked against the model."""
    own = {name: value for name, value in values.items() if name in kind.model_fields and value is not None}
    own["model_arguments"] = {name: value for name, value in values.items() if name not in kind.model_fields}
    try:
        return kind.model_validate(own)
    except ValidationError as error:
        complaints = [
            f"--{found['loc'][0]} is required"
            if found["type"] == "missing"
            else f"--{found['loc'][0]} {found['input']}: {found['msg']}"
            for found in error.errors()
        ]
        raise UserError("; ".join(complaints) + ".") from None
