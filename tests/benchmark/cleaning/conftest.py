"""One dirty folder, which `relabel` has looked through."""

from types import SimpleNamespace

import pytest
from photos import scene, text_of
from PIL import Image, ImageFilter
from tiny_models import save_encoder

from benchmark import relabel

TINTS = {"=red": (120, 0, 0), "</script>green": (0, 120, 0), "../blü": (0, 0, 120)}


@pytest.fixture(scope="session")
def dirty(tmp_path_factory, cache):
    """It has 90 scenes, of which the first 6 are mislabelled, and one file for each other flaw."""
    folder, names = tmp_path_factory.mktemp("dirty"), list(TINTS)
    (photos := folder / "my photos").mkdir()
    images = {f"{n:02}.png": scene(n, tint=TINTS[names[n % 3]]) for n in range(90)}
    rows = [[file, names[(n + (n < 6)) % 3], "train"] for n, file in enumerate(images)]
    rows[6][1], rows[7][1], rows[89][2] = "", f"{names[1]}|{names[2]}", "test"
    # Its middle is green, and the rest of it is red.
    wide = scene(100, (600, 60), TINTS[names[0]])
    wide.paste(scene(101, (60, 60), TINTS[names[1]]), (270, 0))
    others = {
        "mirrored.jpg": (images["00.png"].transpose(Image.Transpose.FLIP_LEFT_RIGHT), names[1]),
        "leak.png": (images["89.png"], names[2]),
        "empty.png": (Image.new("RGB", (80, 60), "white"), ""),
        "blurred.png": (
            scene(102, tint=TINTS[names[0]]).filter(ImageFilter.GaussianBlur(3)),
            names[0],
        ),
        "wide.png": (wide, names[0]),
    }
    for file, image in (images | {file: x for file, (x, _) in others.items()}).items():
        image.save(photos / file)
    (photos / "broken.png").write_text("no image")
    rows += [[file, label, "train"] for file, (_, label) in others.items()]
    rows += [["broken.png", names[0], "train"], ["gone.png", names[0], "train"]]
    (table := folder / "labels.csv").write_text(text_of(rows, ["file", "label", "split"]), "utf-8")
    probe = [
        f"method.encoder={save_encoder(folder / 'encoder')}",
        "method.side=8",
        "method.rounds=2",
    ]
    argv = [f"dataset.images={photos}", f"dataset.labels={table}", *probe, "threads=1", cache]
    assert relabel.main([*argv, f"results_dir={folder / 'results'}"]) == 0
    (run,) = folder.glob("results/*")
    return SimpleNamespace(photos=photos, table=table, run=run, argv=argv, names=names)
