"""A copy of the code for jobs to run, so that editing the checkout changes none that is queued."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

from benchmark.config.cell import Cell
from benchmark.config.settings import flatten
from benchmark.support.files import errors_naming, partial_beside
from benchmark.support.revision import CHECKOUT, FROZEN_COMMIT, PACKAGES, commit, own_roots

Snapshot = dict[Path, bytes | Path]  # An entry is a file's content, or the target of a link.


def freeze(cells: Iterable[Cell], into: Path) -> list[Path]:
    """Return the folders for PYTHONPATH. Their content names them, so equal code is kept once."""
    copy: Snapshot = {Path("main", FROZEN_COMMIT): (commit() or "").encode()}
    for package in PACKAGES:
        for path in (CHECKOUT / package).rglob("[!.]*"):
            if path.is_file() and "__pycache__" not in path.parts:
                copy["main" / path.relative_to(CHECKOUT)] = path.read_bytes()
    settings = [pair for cell in cells for pair in flatten(cell.settings())]
    targets = {str(x).replace(":", ".") for key, x in settings if key.endswith("._target_")}
    roots = list(dict.fromkeys(root for target in sorted(targets) for root in own_roots(target)))
    for number, root in enumerate(roots):
        on_the_way = {x for target in targets for x in root.joinpath(*target.split(".")).parents}
        _mirror(root, Path(f"own{number}"), copy, on_the_way, into.resolve())
    folder = into / hashlib.sha256(repr(sorted(copy.items())).encode()).hexdigest()[:12]
    if not folder.is_dir():
        _write(copy, folder)
    return [folder / name for name in ("main", *(f"own{n}" for n in range(len(roots))))]


def _mirror(
    folder: Path, name: Path, copy: Snapshot, on_the_way: Collection[Path], into: Path
) -> None:
    """Python files are copied. The rest is linked, for code that reads data beside itself."""
    for path in folder.iterdir():
        ours = len(name.parts) == 1 and path.name in PACKAGES
        if ours or path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.suffix == ".py" and path.is_file():
            copy[name / path.name] = path.read_bytes()
        elif path.is_dir() and (path in on_the_way or _is_package(path)):
            _mirror(path, name / path.name, copy, on_the_way, into)
        elif not into.is_relative_to(path.resolve()):  # A link to the results would be a loop.
            copy[name / path.name] = path


def _is_package(folder: Path) -> bool:
    try:
        return (folder / "__init__.py").is_file()
    except PermissionError:
        return False


def _write(copy: Snapshot, folder: Path) -> None:
    """The folder appears whole or not at all. The caller holds the lock on submitting."""
    with partial_beside(folder) as scratch, errors_naming(folder):
        for name, content in copy.items():
            (path := scratch / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.symlink_to(content)
        scratch.rename(folder)
