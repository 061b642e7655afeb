"""A copy of the code for jobs to run, so that editing the checkout changes none that is queued."""

import hashlib
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.config.cell import Cell
from benchmark.config.settings import flatten
from benchmark.support.files import errors_naming
from benchmark.support.revision import CHECKOUT, FROZEN_COMMIT, PACKAGES, commit, own_roots


@dataclass
class _Copy:
    files: dict[Path, bytes] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)

    def sha256(self) -> str:
        digest = hashlib.sha256(repr(sorted(self.links.items())).encode())
        for name, content in sorted(self.files.items()):
            digest.update(repr((name, len(content))).encode() + content)
        return digest.hexdigest()


def freeze(cells: Iterable[Cell], into: Path) -> list[Path]:
    """The folders for PYTHONPATH. They are named by their content, so equal code is kept once."""
    copy = _Copy({Path("main", FROZEN_COMMIT): (commit() or "").encode()})
    for package in PACKAGES:
        for path in (CHECKOUT / package).rglob("[!.]*"):
            if path.is_file() and "__pycache__" not in path.parts:
                copy.files["main" / path.relative_to(CHECKOUT)] = path.read_bytes()
    targets = sorted({target for cell in cells for target in _targets(cell)})
    roots = list(dict.fromkeys(root for target in targets for root in own_roots(target)))
    on_the_way = {root.joinpath(*parts) for root in roots for parts in _prefixes(targets)}
    for number, root in enumerate(roots):
        _mirror(root, Path(f"own{number}"), copy, on_the_way, into.resolve())
    folder = into / copy.sha256()[:12]
    if not folder.is_dir():
        _write(copy, folder)
    return [folder / name for name in ("main", *(f"own{n}" for n in range(len(roots))))]


def _targets(cell: Cell) -> Iterator[str]:
    for key, value in flatten(cell.settings()):
        if key.endswith("._target_"):
            yield str(value).replace(":", ".")


def _prefixes(targets: Iterable[str]) -> list[list[str]]:
    dotted = [target.split(".") for target in targets]
    return [parts[:length] for parts in dotted for length in range(1, len(parts))]


def _mirror(
    folder: Path, name: Path, copy: _Copy, on_the_way: Collection[Path], into: Path
) -> None:
    """Python files are copied. The rest is linked, for code that reads data beside itself."""
    for path in folder.iterdir():
        ours = len(name.parts) == 1 and path.name in PACKAGES
        if ours or path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.suffix == ".py" and path.is_file():
            copy.files[name / path.name] = path.read_bytes()
        elif path.is_dir() and (path in on_the_way or _is_package(path)):
            _mirror(path, name / path.name, copy, on_the_way, into)
        elif not into.is_relative_to(path.resolve()):  # a link to the results would be a loop
            copy.links[name / path.name] = path


def _is_package(folder: Path) -> bool:
    try:
        return (folder / "__init__.py").is_file()
    except PermissionError:
        return False


def _write(copy: _Copy, folder: Path) -> None:
    """Whole or not at all. The caller holds the lock on submitting."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".", dir=folder.parent))
    try:
        with errors_naming(folder):
            for name in [*copy.files, *copy.links]:
                (path := scratch / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
                if name in copy.files:
                    path.write_bytes(copy.files[name])
                else:
                    path.symlink_to(copy.links[name])
            (scratch / "copy").rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
