"""Small files in the datasets' official formats.

Each writer returns the settings that put its files' checksums in place of the pinned ones.
"""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile

import numpy as np
import torch
from PIL import Image

from benchmark.datasets.imagenette import CLASSES


def md5(content):
    return hashlib.md5(content).hexdigest()


def pictures(count, classes, shape, seed):
    """Smooth random images, channels last, and labels that go round the classes."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (count, 4, 4, shape[2]), dtype=np.uint8)
    images = coarse.repeat(shape[0] // 4, axis=1).repeat(shape[1] // 4, axis=2)
    return images, rng.permutation(np.arange(count) % classes)


class Python2Pickler(pickle._Pickler):
    """Text and bytes were one type then."""

    def save_string(self, value):
        raw = value.encode("latin1") if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(raw)) + raw)

    dispatch = pickle._Pickler.dispatch | {str: save_string, bytes: save_string}


def python2_pickle(value):
    buffer = io.BytesIO()
    Python2Pickler(buffer, protocol=2).dump(value)
    return buffer.getvalue().replace(b"cnumpy._core.", b"cnumpy.core.")


def write_tgz(path, members):
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return md5(path.read_bytes())


def write_cifar(folder, classes, train, test):
    """`train` and `test` are (N x 32 x 32 x 3 images, labels)."""
    fine = "fine_" if classes == 100 else ""

    def batch(images, labels):
        planes = images.transpose(0, 3, 1, 2).reshape(len(images), 3072)
        return {"batch_label": "a batch", "data": planes, f"{fine}labels": labels.tolist()}

    meta = {f"{fine}label_names": [f"class {c}" for c in range(classes)]}
    if classes == 100:
        top, files = (
            "cifar-100-python",
            {"train": batch(*train), "test": batch(*test), "meta": meta},
        )
    else:
        fifths = zip(*(np.array_split(array, 5) for array in train), strict=True)
        files = {f"data_batch_{n}": batch(*fifth) for n, fifth in enumerate(fifths, start=1)}
        top, files = (
            "cifar-10-batches-py",
            files | {"test_batch": batch(*test), "batches.meta": meta},
        )
    files = {name: python2_pickle(value) for name, value in files.items()}
    members = {f"{top}/{name}": files[name] for name in sorted(files, reverse=True)}
    whole = write_tgz(folder / f"cifar-{classes}-python.tar.gz", members)
    pins = ",".join(f"{{name:{name},md5:'{md5(content)}'}}" for name, content in files.items())
    return [f"dataset.source.md5='{whole}'", f"dataset.source.files=[{pins}]"]


def write_cifar_n(folder, classes, true):
    """In the n-th set of labels, the first n are one class too high."""
    keys = ["aggre_label", "random_label1", "random_label2", "random_label3", "worse_label"]
    labels = {"clean_label": true}
    for wrong, key in enumerate(keys if classes == 10 else ["noisy_label"], start=1):
        labels[key] = (true + (np.arange(len(true)) < wrong)) % classes
    path = folder / f"CIFAR-{classes}_human.pt"
    torch.save(labels, path)
    return [f"dataset.labels_file.sha256='{hashlib.sha256(path.read_bytes()).hexdigest()}'"]


def write_plcifar10(folder, answers):
    content = pickle.dumps(answers)
    (folder / "plcifar10.pkl").write_bytes(content)
    blob = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
    return [f"dataset.labels_git_blob='{blob}'"]


def plcifar10_answers(true):
    """Three people an image, in a dict that runs backwards. The two longest answers tie."""
    answers = [[[c], [(c + 1) % 10, (c + 2) % 10], [int(c), (c + 3) % 10]] for c in true]
    return dict(reversed(list(enumerate(answers))))


def write_imagenette(folder, each):
    """Wide and tall photos: a centre whose red is 25 x the class, between white margins.

    Its green counts the files of a class. The last of each class is grey.
    """
    members = {"imagenette2-160/noisy_imagenette.csv": b"path,noisy_labels_0\n"}
    for split, count in [("train", each), ("val", 1)]:
        for index, wnid in reversed(list(enumerate(CLASSES))):
            for number in reversed(range(count)):
                size, corner = ((224, 160), (32, 0)) if number % 2 else ((160, 224), (0, 32))
                photo, buffer = Image.new("RGB", size, "white"), io.BytesIO()
                photo.paste(Image.new("RGB", (160, 160), (25 * index, 40 * number, 0)), corner)
                photo.convert("L" if number == each - 1 else "RGB").save(buffer, "JPEG", quality=95)
                members[f"imagenette2-160/{split}/{wnid}/{wnid}_{number}.JPEG"] = buffer.getvalue()
    whole = write_tgz(folder / "imagenette2-160.tgz", members)
    sizes = [f"dataset.class_sizes.train={[each] * 10}", f"dataset.class_sizes.val={[1] * 10}"]
    return [f"dataset.md5.160px='{whole}'", *sizes]


def write_fashion_mnist(folder, train, test):
    pins = []
    for prefix, (images, labels) in [("train", train), ("t10k", test)]:
        for name, content in {
            "images-idx3": struct.pack(">4I", 2051, len(images), 28, 28) + images.tobytes(),
            "labels-idx1": struct.pack(">2I", 2049, len(labels)) + bytes(labels.tolist()),
        }.items():
            # Under names of their own, or an installed copy of the real ones would be found first.
            name, packed = f"small-{prefix}-{name}-ubyte", gzip.compress(content)
            (folder / f"{name}.gz").write_bytes(packed)
            pins.append(f"{{name:{name},packed_md5:'{md5(packed)}',unpacked_sha256:none}}")
    return [f"dataset.files=[{','.join(pins)}]"]


def write_dataset(name, folder, each=2):
    """Any of the paper's datasets, with `each` training images a class."""
    if name == "imagenette":
        return write_imagenette(folder, each)
    classes = 100 if name.startswith("cifar100") else 10
    shape = (28, 28, 1) if name == "fashion_mnist" else (32, 32, 3)
    train, test = pictures(each * classes, classes, shape, 0), pictures(10, classes, shape, 1)
    if name == "fashion_mnist":
        return write_fashion_mnist(folder, train, test)
    pins = write_cifar(folder, classes, train, test)
    if name == "plcifar10":
        return pins + write_plcifar10(folder, plcifar10_answers(train[1]))
    return pins + (write_cifar_n(folder, classes, train[1]) if name.endswith("n") else [])
