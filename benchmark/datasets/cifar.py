"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), and the labels that people gave their images.

CIFAR-10N and CIFAR-100N are by Wei et al. (2022), and PLCIFAR10 by Wang et al. (2025).
"""

import codecs
import collections
import hashlib
import io
import pickle
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.config.site import Site
from benchmark.datasets.downloads import RemoteFile, corrupt, has_digest, obtain
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError, unknown
from delta_core.data.votes import Votes

URL = "https://www.cs.toronto.edu/~kriz/"

_GITHUB = "https://raw.githubusercontent.com"
CIFAR_N_URL = f"{_GITHUB}/UCSC-REAL/cifar-10-100n/49df7d8a69e355470c77c1c2f2424916325a394b/data/"
PLCIFAR10_URL = (
    f"{_GITHUB}/wwangwitsel/PLCIFAR10/8d9eca05917babc6946d94c90df4c9ae804abe83/plcifar10.pkl"
)
CIFAR_N_KEYS = {
    "CIFAR-10_human.pt": {
        "aggregate": "aggre_label",
        **{f"random{number}": f"random_label{number}" for number in (1, 2, 3)},
        "worst": "worse_label",
        "annotators": "aggre_label",  # This also has the three votes behind the majority.
    },
    "CIFAR-100_human.pt": {"fine": "noisy_label"},
}
ANNOTATORS = ("random1", "random2", "random3")
# PLCIFAR10 holds no clean labels to compare. Its unions miss the true class in 0.13% of images; in
# another order they would miss it in about half.
MOST_UNIONS_WRONG = 0.05

# We ask numpy for these, since their module was renamed between its versions 1 and 2.
_REBUILDERS: dict[str, Any] = {
    "multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "multiarray.scalar": np.int64(0).__reduce__()[0],
    "numeric._frombuffer": np.empty(1).__reduce_ex__(5)[0],
}
ALLOWED: dict[str, Any] = {
    **{f"numpy.{core}.{name}": x for core in ("core", "_core") for name, x in _REBUILDERS.items()},
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,
    "collections.defaultdict": collections.defaultdict,
    "collections.OrderedDict": collections.OrderedDict,
    **{
        f"{old}.{kind.__name__}": kind
        for old in ("builtins", "__builtin__")
        for kind in (list, bytes)
    },
}


def load_cifar(
    data_dir: Path,
    source: Mapping[str, Any],
    train_images: int | None = None,
    test_images: int | None = None,
    *,
    site: Site | None = None,
) -> ImageSet:
    """Read the files that `source` pins: the training batches, the test batch and the meta file."""
    pinned = {file["name"]: file["md5"] for file in source["files"]}
    # torchvision unpacks into its root, and people often give each dataset a root of its own.
    roots = [data_dir, data_dir / source["name"], data_dir / source["name"].upper()]
    folders = [root / source["folder"] for root in roots] + [data_dir]
    whole = [folder for folder in folders if all((folder / name).is_file() for name in pinned)]
    if whole:
        where, contents = whole[0], {name: (whole[0] / name).read_bytes() for name in pinned}
    else:
        archive = RemoteFile(URL + source["archive"], has_digest("md5", source["md5"]))
        where = obtain(archive, roots, site)
        contents = _members(where, source["folder"], list(pinned))
    for name, md5 in pinned.items():
        if hashlib.md5(contents[name], usedforsecurity=False).hexdigest() != md5:
            raise corrupt(where / name)

    *train, test, meta = (load_pickled_dict(contents[name], where / name) for name in pinned)
    fine = "fine_" if "fine_label_names" in meta else ""
    names = tuple(meta[f"{fine}label_names"])
    data = ImageSet(_split(train, f"{fine}labels"), _split([test], f"{fine}labels"), names)
    return data.first(train_images, test_images)


def _members(archive: Path, folder: str, names: Sequence[str]) -> dict[str, bytes]:
    """The archive is read in one pass and never unpacked, so its folder may be read-only."""
    wanted, contents = {f"{folder}/{name}": name for name in names}, {}
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            if member.name in wanted and (file := tar.extractfile(member)):
                contents[wanted[member.name]] = file.read()
    if lacking := [name for name in names if name not in contents]:
        raise UserError(f"{archive} lacks {folder}/{lacking[0]}. Replace it.")
    return contents


def _split(batches: Sequence[Mapping[str, Any]], labels_key: str) -> Split:
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([batch[labels_key] for batch in batches])
    return Split(images, labels.astype(np.int64))


def load_cifar_n(
    data_dir: Path,
    source: Mapping[str, Any],
    labels_file: Mapping[str, str],
    variant: str,
    train_images: int | None = None,
    test_images: int | None = None,
    *,
    site: Site | None = None,
) -> ImageSet:
    keys = CIFAR_N_KEYS[labels_file["name"]]
    if variant not in keys:
        raise unknown("dataset.variant", variant, keys)
    is_sound = has_digest("sha256", labels_file["sha256"])
    file = RemoteFile(CIFAR_N_URL + labels_file["name"], is_sound, _with_images(source))
    # The last is where a clone of the authors' repository has it.
    path = obtain(file, [data_dir, data_dir / "cifar-10-100n" / "data"], site)
    labels, data = _read_pt(path), load_cifar(data_dir, source, site=site)
    _check_order(path, np.asarray(labels["clean_label"]), data.train.labels)

    given = np.asarray(labels[keys[variant]])[:, None] == np.arange(data.num_classes)
    train = replace(data.train, given=given)
    if variant == "annotators":
        table = np.column_stack([labels[keys[name]] for name in ANNOTATORS])
        train = replace(train, votes=Votes.of_table(table, data.num_classes))
        data = replace(data, annotators=ANNOTATORS)
    return replace(data, train=train).first(train_images, test_images)


def load_plcifar10(
    data_dir: Path,
    source: Mapping[str, Any],
    labels_git_blob: str,
    variant: str,
    train_images: int | None = None,
    test_images: int | None = None,
    *,
    site: Site | None = None,
) -> ImageSet:
    """The sets are left as people gave them: a missing true class is not put back."""
    if variant not in ("aggregate", "vaguest"):
        raise unknown("dataset.variant", variant, ("aggregate", "vaguest"))
    file = RemoteFile(
        PLCIFAR10_URL,
        lambda path: git_blob_id(path.read_bytes()) == labels_git_blob,
        _with_images(source),
    )
    path = obtain(file, [data_dir, data_dir / "plcifar10"], site)
    answers = load_pickled_dict(path.read_bytes(), path)
    data = load_cifar(data_dir, source, site=site)
    true, sets = data.train.labels, _candidate_sets(path, answers, data)
    wrong = 1 - sets["aggregate"][np.arange(len(true)), true].mean()
    if wrong > MOST_UNIONS_WRONG:
        raise UserError(
            f"{path} is not in the images' order: in {wrong:.0%} of them, nobody names the true "
            "class. Replace it."
        )
    train = replace(data.train, given=sets[variant])
    return replace(data, train=train).first(train_images, test_images)


def git_blob_id(content: bytes) -> str:
    """Hash a file as git does, which gives the only checksum that PLCIFAR10 has."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def _with_images(source: Mapping[str, Any]) -> str:
    return f", and if you lack the images, {URL}{source['archive']} too"


def _read_pt(path: Path) -> dict[str, Any]:
    """A torch.save of NumPy arrays is a zip around one pickle, so this needs no torch.load."""
    try:
        with zipfile.ZipFile(path) as archive:
            (member,) = [name for name in archive.namelist() if name.endswith("data.pkl")]
            return load_pickled_dict(archive.read(member), path)
    except (zipfile.BadZipFile, ValueError) as error:
        raise UserError(f"cannot read {path}: it is not a PyTorch file. Replace it.") from error


def _check_order(path: Path, clean: NDArray[Any], true: NDArray[np.int64]) -> None:
    if clean.shape != true.shape:
        raise UserError(f"{path} labels {len(clean):,} images, but there are {len(true):,}")
    if len(differing := np.flatnonzero(clean != true)):
        raise UserError(
            f"{path} is not in the images' order: its clean labels differ from theirs at "
            f"{len(differing):,} images, first at number {differing[0]}.\n"
            "Use the authors' .pt file; their .npy files follow TensorFlow's order."
        )


def _candidate_sets(
    path: Path, answers: Mapping[Any, Sequence[Sequence[int]]], data: ImageSet
) -> dict[str, NDArray[np.bool_]]:
    """Return the union of each image's answers, and the earliest of its longest answers."""
    count = len(data.train)
    if answers.keys() != set(range(count)):
        raise UserError(f"{path} does not label exactly the images 0 to {count - 1:,}. Replace it.")
    union, vaguest = np.zeros((2, count, data.num_classes), dtype=bool)
    for row in range(count):
        named = [c for answer in answers[row] for c in answer]
        if not named or not all(
            isinstance(c, Integral) and 0 <= c < data.num_classes for c in named
        ):
            raise UserError(f"{path} gives image {row} the classes {named}. Replace it.")
        longest = max(answers[row], key=len)
        union[row, named] = vaguest[row, list(longest)] = True
    return {"aggregate": union, "vaguest": vaguest}


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return ALLOWED[f"{module}.{name}"]


def load_pickled_dict(content: bytes, source: object) -> dict[Any, Any]:
    """Load a dict of numbers, text, lists and NumPy arrays. `source` names the file in errors."""
    try:
        value = _DataOnly(io.BytesIO(content), encoding="latin1").load()  # Python 2 wrote CIFAR.
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise UserError(f"cannot read {source}: {error}. Replace it.") from error
    if not isinstance(value, dict):
        raise UserError(f"cannot read {source}: it holds no dict. Replace it.")
    return value
