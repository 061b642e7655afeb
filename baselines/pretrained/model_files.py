"""The folder of a pretrained model: its settings, its identity, and what to say if it is broken."""

import hashlib
import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    name: str  # Messages call the model by this name.

    def config(self, file: str) -> dict[str, Any]:
        """The result is empty if there is no such file."""
        try:
            return dict(json.loads((self.folder / file).read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError) as error:
            raise self.unreadable(f"{file}: {error}") from error

    def fingerprint(self, patterns: list[str], *settings: object) -> str:
        """Hash the matching files' content and the `settings`, but not the folder's place."""
        digest = hashlib.sha256(repr(settings).encode())
        for path in [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]

    def unreadable(self, why: object) -> ValueError:
        reason = str(why).strip().partition("\n")[0]
        return ValueError(
            f"cannot load {self.name} ({reason}).\nReplace the files in {self.folder}."
        )

    def require(self, library: str) -> None:
        if find_spec(library) is None:
            raise ValueError(
                f"{self.name} needs the optional package {library}.\n"
                "In the checkout, run: pip install '.[pretrained]'"
            )
