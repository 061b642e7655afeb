"""Unpacking Parquet files that hold images, as Hugging Face's datasets do, into a folder."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmark.datasets.importing.problems import MOST_IMAGES, MOST_PARQUET_BYTES
from benchmark.datasets.importing.table_formats import read_parquet
from benchmark.errors import UserError
from benchmark.support.files import partial_beside

SPLIT_IN_A_NAME = re.compile(r"(?<![a-z])(train|test|val|dev)(?=(ing|id|idation)?([^a-z]|$))")


def parquet_files(images: Path) -> list[Path]:
    """Return the file that is named, or those of a folder that holds nothing else to read."""
    if images.is_file():
        return [images] if images.suffix.lower() == ".parquet" else []
    folder = images / "data" if (images / "data").is_dir() else images
    if any(x.suffix.lower() not in (".parquet", ".md", ".json") for x in folder.glob("[!.]*")):
        return []
    if any(path.is_dir() for path in images.glob("[!.]*") if path != folder):
        return []
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() == ".parquet")


def unpacked(files: list[Path], cache_dir: Path | None) -> Path:
    """Return a cached folder with their images, and a metadata file with their other columns."""
    states = [(str(x.resolve()), x.stat().st_size, x.stat().st_mtime_ns) for x in files]
    top = (cache_dir or Path(tempfile.gettempdir(), "delta-bench")) / "unpacked"
    if (folder := top / hashlib.sha256(ascii(states).encode()).hexdigest()[:16]).is_dir():
        return folder
    with partial_beside(folder) as scratch:
        scratch.mkdir()
        lines: list[str] = []
        for path in files:
            lines += _write_images(path, scratch, several=len(files) > 1)
            if len(lines) > MOST_IMAGES:
                raise UserError(f"{path} takes them past the limit of {MOST_IMAGES:,} images")
        (scratch / "metadata.jsonl").write_text("".join(lines), encoding="utf-8")
        try:
            scratch.rename(folder)
        except OSError:
            if not folder.is_dir():  # If it is there, another process was quicker.
                raise
    return folder


def _write_images(path: Path, into: Path, several: bool) -> Iterator[str]:
    """Write each image, and yield its line of metadata.

    An image is named after its row, which a user can look up. Its suffix is always .png, since the
    decoder goes by the content.
    """
    table = read_parquet(path, MOST_PARQUET_BYTES)
    columns = [x.name for x in table.schema if re.search(r"\b(large_)?binary\b", str(x.type))]
    if len(columns) != 1:
        raise UserError(
            f"{path} must have one column of images, and has {len(columns)}. If it only names "
            "files, give it as dataset.labels, and their folder as dataset.images."
        )
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    names = {key: found for key, x in features.items() if (found := _class_names(x))}
    split = SPLIT_IN_A_NAME.search(path.stem.lower()) if several else None
    for number, row in enumerate(x for batch in table.to_batches(1000) for x in batch.to_pylist()):
        image, file = row.pop(columns[0]), f"{path.stem}-{number:07d}.png"
        (into / file).write_bytes((image.get("bytes") if isinstance(image, dict) else image) or b"")
        row |= {key: _named(row[key], known) for key, known in names.items() if key in row}
        row = ({"split": split[0]} if split else {}) | row | {"file": file}
        yield json.dumps(row, default=str) + "\n"


def _class_names(feature: Any) -> Any:
    """Return the names of a ClassLabel, or of a sequence of them."""
    feature = feature[0] if isinstance(feature, list) and feature else feature
    if not isinstance(feature, dict):
        return None
    return feature.get("names") or _class_names(feature.get("feature"))


def _named(index: Any, names: list[str]) -> Any:
    """Hugging Face writes -1 for no label."""
    if isinstance(index, list):
        return [_named(one, names) for one in index]
    if not isinstance(index, int) or index >= len(names):
        return index
    return names[index] if index >= 0 else None
