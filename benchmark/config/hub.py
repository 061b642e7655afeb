"""Pretrained models, on the Hugging Face hub or in a folder, pinned so that a cell names one."""

import hashlib
import logging
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from benchmark.errors import UnavailableError, UserError
from benchmark.support.files import file_digest, write_atomically

log = logging.getLogger(__name__)

# A dry run knows these without a network.
COMMITS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "google/ddpm-cifar10-32": "267b167dc01f0e4e61923ea244e8b988f84deb80",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "stabilityai/sd-vae-ft-mse": "31f26fdeee1355a5c34592e401dd41e45d25a493",
}
TRAINED_ON = {"google/ddpm-cifar10-32": "CIFAR-10"}  # Captions name a model's training data.
# A folder that is a copy of one of these is still known for what it is.
COPIES = {
    "8726485b6bf3c847394ced85e86198c36d32236eb10e0b1faf5d994f47a4d261": "facebook/dinov2-small",
    "f93ffea54e951d52977f9c1cbc6fbce8b5d2d39b5888b35e7fe7fcde904b5cf7": "google/ddpm-cifar10-32",
}
# Only safetensors files are read, since they can run no code.
WEIGHTS = (
    *("model.safetensors", "model-*.safetensors"),
    *("diffusion_pytorch_model.safetensors", "unet/diffusion_pytorch_model.safetensors"),
)
FILES = (
    *("config.json", "unet/config.json", "preprocessor_config.json"),
    *("scheduler_config.json", "scheduler/scheduler_config.json"),
    *("model.safetensors.index.json", *WEIGHTS),
)
# These are fetched too, but a folder's hash is not of them.
ALSO_FETCHED = ("model_index.json", "processor_config.json")
LOCAL = "folder"  # A folder's hash follows this word, as a commit follows a name on the hub.


def is_pinned(value: object) -> bool:
    pattern = rf"[\w./-]+@[0-9a-f]{{40}}|{LOCAL}@[0-9a-f]{{64}}"
    return isinstance(value, str) and bool(re.fullmatch(pattern, value))


def pin(model: str, cache_dir: Path | None, download: bool = True) -> str:
    """Turn NAME or NAME@REVISION into NAME@COMMIT, and a folder into folder@SHA256.

    A folder's place must not enter a cell's id, so it is noted in `cache_dir`.
    """
    if is_pinned(model):
        return model
    if (folder := Path(model).expanduser()).is_dir():
        if not _is_whole(folder):
            raise UserError(
                f"{folder} lacks config.json, or weights in the safetensors format.\n"
                "Name a folder that save_pretrained wrote, or a model on the Hugging Face hub."
            )
        digest = _sha256(folder)
        if cache_dir is not None and _noted(digest, cache_dir) != folder.resolve():
            write_atomically(cache_dir / "models" / digest, bytes(folder.resolve()))
        return f"{LOCAL}@{digest}"
    name, _, revision = model.partition("@")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UserError(f"{model} is not a folder, nor a name such as facebook/dinov2-small")
    if name in COMMITS and not revision:
        return f"{name}@{COMMITS[name]}"
    return f"{name}@{snapshot(name, revision or None, download).name}"


def model_folder(pinned: str, cache_dir: Path | None, download: bool = True) -> Path:
    """Find the files of a pinned model. Those on the hub are fetched if need be."""
    name, _, revision = pinned.partition("@")
    if name != LOCAL:
        return snapshot(name, revision, download)
    folder = _noted(revision, cache_dir) if cache_dir else None
    if folder is None or _sha256(folder) != revision:
        raise UnavailableError(
            f"the model that this run had in {folder or 'a folder'} has moved or changed.\n"
            "Run its training command again with the folder's new place; that trains nothing."
        )
    return folder


def snapshot(name: str, revision: str | None, download: bool, fix: str | None = None) -> Path:
    """Hugging Face's own cache is asked first, so that a job needs no network."""
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise UserError(
            "pretrained networks need optional packages.\n"
            "In the checkout, run: pip install '.[pretrained]'"
        ) from error

    def fetch(offline: bool) -> Path:
        wanted = [*FILES, *ALSO_FETCHED]
        found = snapshot_download(
            name, revision=revision, allow_patterns=wanted, local_files_only=offline
        )
        return Path(found)

    cached = None
    with suppress(OSError, ValueError):
        cached = folder if _is_whole(folder := fetch(offline=True)) else None
    # Another program may have fetched only the files that it needed.
    if cached and (_has_companions(cached) or not download):
        return cached
    command = f"hf download {name}" + (f" --revision {revision}" if revision else "")
    fix = fix or (
        f"Check the name. With no network here, run `{command}` elsewhere, copy the folder that "
        "it prints (cp -rL), and give that folder in place of the name. docs/photographs.md lists "
        "the settings that name models."
    )
    if not download:
        raise UnavailableError(f"download=false, and huggingface.co/{name} is not here.\n{fix}")
    log.info("Downloading huggingface.co/%s", name)
    try:
        folder = fetch(offline=False)
    except Exception as error:  # Its HTTP library's errors have no common base.
        if cached:  # Its reader will say what it lacks, unless it can do without.
            return cached
        why = type(error).__name__
        raise UnavailableError(f"cannot download huggingface.co/{name} ({why}).\n{fix}") from error
    if not _is_whole(folder):
        raise UnavailableError(f"cannot get {name}'s config.json and safetensors weights.\n{fix}")
    return folder


def short_name(pinned: str) -> str:
    """Return the name that a caption gives the model."""
    name, _, revision = pinned.partition("@")
    return COPIES.get(revision, f"a local model ({revision[:8]})") if name == LOCAL else name


def _is_whole(folder: Path) -> bool:
    described = any((folder / name).is_file() for name in FILES[:2])
    weights = [path for name in WEIGHTS for path in folder.glob(name) if path.is_file()]
    shards = [int(x[1]) for path in weights if (x := re.search(r"-of-(\d+)\.", path.name))]
    return described and bool(weights) and len(shards) >= max(shards, default=0)


def _has_companions(folder: Path) -> bool:
    """An encoder needs its processor, a U-Net its schedule, and a pipeline its list of parts."""
    needed = ["*processor_config.json"]
    if (folder / "unet").is_dir():
        needed = ["**/scheduler_config.json", "model_index.json"]
    elif (folder / "diffusion_pytorch_model.safetensors").is_file():
        is_autoencoder = b"AutoencoderKL" in (folder / "config.json").read_bytes()
        needed = [] if is_autoencoder else ["**/scheduler_config.json"]
    return all(any(folder.glob(pattern)) for pattern in needed)


def _noted(digest: str, cache_dir: Path) -> Path | None:
    with suppress(OSError):
        return Path((cache_dir / "models" / digest).read_text("utf-8", "surrogateescape"))
    return None


def _sha256(folder: Path) -> str:
    lines = []
    for path in sorted(path for name in FILES for path in folder.glob(name)):
        digest = _file_sha256(path.resolve(), (path.stat().st_size, path.stat().st_mtime_ns))
        lines.append(f"{path.relative_to(folder).as_posix()} {digest}")
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


@cache
def _file_sha256(path: Path, state: tuple[int, int]) -> str:
    """Each `state` of a file is hashed once, since every cell of a sweep asks."""
    return file_digest(path, "sha256")
