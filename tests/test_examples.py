from pathlib import Path

import torch

from hrgr_benco import Detector
from tests.commands import benco, weights


def test_pscc_net_learns_through_the_neck(forgeries, tmp_path):
    module = str(Path(__file__).parents[1] / "examples/pscc_with_neck.py")
    flags = "--model PSCC_HRGR --pretrained false --image_size 32 --batch_size 2 --max_iters 2"
    assert (
        benco("train", "--import_module", module, *flags.split(), "--data_path", forgeries, "--output_dir", tmp_path)
        == 0
    )
    assert not torch.equal(weights(tmp_path / "last.pth")["neck.strengths.0"].cpu(), torch.ones(1))
    assert Detector.load(tmp_path / "best.pth", import_module=module)(next((forgeries / "Tp").iterdir())).shape == (
        48,
        48,
    )
