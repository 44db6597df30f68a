"""The demo's data: forgeries made from photos that our dependencies ship."""

from pathlib import Path

from hrgr_benco.data.synth import demo_photos, write_forgeries
from hrgr_benco.engine.world import World
from hrgr_benco.files import staged_folder

_COUNTS = {"train": 600, "test": 40}


def demo_data(output_dir: Path, image_size: int, seed: int, world: World) -> dict[str, list[str]]:
    """Settings that name the demo's sets, which are written unless they are there. They share no photo."""
    photos = demo_photos()
    photos_of = {"test": photos[::4], "train": [photo for photo in photos if photo not in photos[::4]]}
    folders = {part: output_dir / "demo_data" / f"demo_{part}" for part in _COUNTS}
    for part, folder in folders.items():
        if world.leads and not folder.exists():
            with staged_folder(folder) as staging:
                write_forgeries(photos_of[part], staging, _COUNTS[part], seed, min(image_size, 384))
    world.gather(None)
    return {"data_path": [str(folders["train"])], "test_data_path": [str(folders["test"])]}
