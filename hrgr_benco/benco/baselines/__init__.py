"""BenCo's five baseline networks, adapted to run on any device and on correct inputs.

Each adapter subclasses BenCo's class and keeps its state-dict keys. BenCo's own registry is left alone.
"""

from dataclasses import replace

from hrgr_benco.benco.baselines.cat_net import CatNet, StockFedCatNet
from hrgr_benco.benco.baselines.dct import dct_inputs, stock_dct_inputs
from hrgr_benco.benco.baselines.mvss_net import MVSSNet
from hrgr_benco.benco.baselines.object_former import ObjectFormer
from hrgr_benco.benco.baselines.pscc_net import PSCCNet
from hrgr_benco.benco.baselines.trufor import StockFedTruFor, TruFor
from hrgr_benco.benco.spec import ModelSpec

_CAT_NET = ModelSpec(
    "Cat_Net", CatNet, "CAT-Net: HRNet streams on RGB and on JPEG coefficients", extra_inputs=dct_inputs
)
_TRUFOR = ModelSpec("Trufor", TruFor, "TruFor: SegFormer-B2 streams on RGB and Noiseprint++", needs_fp32=True)

BASELINES: dict[str, ModelSpec] = {
    spec.name: spec
    for spec in (
        replace(_CAT_NET, stock=replace(_CAT_NET, build=StockFedCatNet, extra_inputs=stock_dct_inputs)),
        ModelSpec(
            "MVSSNet",
            MVSSNet,
            "MVSS-Net: ResNet-50 streams on edges and on noise",
            edge_mask_width=7,
            fixed_size=True,
            min_batch_size=2,
            needs_fp32=True,
        ),
        ModelSpec(
            "ObjectFormer",
            ObjectFormer,
            "ObjectFormer: ViT-B/16 blocks with object prototypes",
            fixed_size=True,
        ),
        replace(_TRUFOR, stock=replace(_TRUFOR, build=StockFedTruFor)),
        ModelSpec(
            "PSCC_Net",
            PSCCNet,
            "PSCC-Net: HRNet-W18 with progressive spatio-channel correlation",
            fixed_size=True,
            needs_fp32=True,
        ),
    )
}
