"""Each network of the comparison through `benco` itself."""

import pytest

from tests.commands import benco, results, scores


@pytest.mark.parametrize(
    "model",
    [
        "HGCN_Net --backbone resnet18 --channels 16",
        "Cat_Net --resize pad",
        "MVSSNet",
        "ObjectFormer --num_layers 1",
        "Trufor",
    ],
)
def test_train_test_and_predict(model, forgeries, tmp_path):
    flags = f"--model {model} --pretrained false --image_size 64 --batch_size 2 --max_iters 1".split()
    data = ["--data_path", forgeries, "--test_data_path", forgeries]
    assert benco("train", *flags, *data, "--output_dir", tmp_path) == 0
    assert scores(tmp_path)["images"] == 9 and results(tmp_path)["model"]["flops"] > 0
    assert (
        benco("predict", "--checkpoint", tmp_path / "best.pth", forgeries / "Au", "--output_dir", tmp_path / "maps")
        == 0
    )
    assert len(list((tmp_path / "maps").glob("*.png"))) == 3
    for checkpoint in tmp_path.glob("*.pth"):  # Together they would leave gigabytes behind.
        checkpoint.unlink()
