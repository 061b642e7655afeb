"""Named tensors on disk: safetensors, with JSON beside them and a checksum over both."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from benchmark.support.files import write_atomically


class DamagedFileError(Exception):
    """The file was cut short or altered."""


def tensors_sha256(tensors: Mapping[str, Tensor], extra: str = "") -> str:
    digest = hashlib.sha256(extra.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def save_tensors(path: Path, tensors: Mapping[str, Tensor], info: Any = None) -> None:
    # They are copied, because safetensors refuses tensors that share memory.
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    text = json.dumps(info)
    write_atomically(path, save(plain, {"info": text, "sha256": tensors_sha256(plain, text)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safe_open(path, framework="pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise DamagedFileError(f"{path} is truncated or damaged") from error
    if header.get("sha256") != tensors_sha256(tensors, header.get("info", "")):
        raise DamagedFileError(f"{path} is damaged: it fails its checksum")
    return tensors, json.loads(header["info"])
