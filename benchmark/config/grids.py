"""Grids: which (dataset, annotation, method) triples a sweep covers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from benchmark.config.composer import Composer
from benchmark.config.metadata import AS_WRITTEN
from benchmark.config.settings import as_list, coerce, flatten, record
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError, unknown

Triple = tuple[str, str, str]


@dataclass(frozen=True)
class Block:
    """A block stands for every combination of its three lists."""

    datasets: list[str]
    annotations: list[str]
    methods: list[str]
    substitute: bool = True  # If this is true, another dataset may take the place of these.
    vary: dict[str, list[Any]] = field(default_factory=dict)  # Each value gets a cell.
    profiles: list[str] = field(default_factory=list)  # If any are named, only they have it.
    not_in_profiles: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Grid:
    title: str = ""
    blocks: list[Block] = field(default_factory=list)
    include: list[str] = field(default_factory=list)  # Their blocks join this grid's.
    metrics: list[str] = field(default_factory=list)  # If it is empty, the table has all.
    profile: str | None = None  # A typed profile wins over this one.
    vary: dict[str, list[Any]] = field(default_factory=dict)  # This applies to all blocks.
    review_images: int | None = None  # A typed value wins over this one.

    def under(self, profile: str) -> "Grid":
        blocks = [block for block in self.blocks if profile in (block.profiles or [profile])]
        if not (blocks := [block for block in blocks if profile not in block.not_in_profiles]):
            raise UserError(f"no block of this grid is for profile {profile}")
        return replace(self, blocks=blocks)

    def varying(self, axes: dict[str, list[Any]]) -> "Grid":
        return replace(self, blocks=[replace(x, vary=x.vary | axes) for x in self.blocks])

    def variations(self, triple: Triple, substitute: str | None) -> list[dict[str, Any]]:
        """List the settings that a cell is varied over.

        A method that has joined the grid gets those of the first block that fits.
        """
        dataset, annotation, method = triple
        near = [
            block
            for block in self.blocks
            if annotation in block.annotations
            and dataset in ([substitute] if substitute and block.substitute else block.datasets)
        ]
        holding = [block for block in near if method in block.methods] or near[:1]
        each = [
            dict(zip(block.vary, values, strict=True))
            for block in holding
            for values in product(*block.vary.values())
        ]
        return list({repr(varied): varied for varied in each}.values())


def load_grid(catalogue: Catalogue, name: str, parents: Sequence[str] = ()) -> Grid:
    if name in parents:
        raise UserError(f"grid {name} includes itself")
    grid = record(Grid, catalogue.load("grid", name), f"grid {name}")
    blocks = [_block(values, f"a block of grid {name}") for values in as_list(grid.blocks)]
    vary = _varied(grid.vary, f"grid {name}")
    for other in grid.include:
        blocks += load_grid(catalogue, other, [*parents, name]).blocks
    blocks = [replace(block, vary=block.vary | vary) for block in blocks]
    if not blocks:
        raise UserError(f"grid {name} has no `blocks`")
    profile = None if grid.profile is None else str(grid.profile)
    return replace(grid, title=str(grid.title or name), blocks=blocks, profile=profile, vary=vary)


def _block(values: Any, where: str) -> Block:
    block = record(Block, values, where)
    if not (block.datasets and block.annotations and block.methods):
        raise UserError(f"{where} has an empty list")
    coerce(True, "substitute", block.substitute)
    return replace(block, vary=_varied(block.vary, where))


def _varied(written: Any, where: str) -> dict[str, list[Any]]:
    if not isinstance(written, dict) or not all(as_list(x) for _, x in flatten(written)):
        raise UserError(f"`vary` in {where} must hold `setting: [values]` lines")
    return {key: as_list(values) for key, values in flatten(written)}


def expand(blocks: Sequence[Block], composer: Composer, substitute: str | None) -> list[Triple]:
    """Return the distinct triples of the blocks."""
    triples: dict[Triple, None] = {}
    available = composer.catalogue.names("dataset")
    for block in blocks:
        for name in block.datasets:
            if name not in available:
                raise unknown("dataset", name, available)
        if substitute and block.substitute:
            block = replace(block, datasets=[substitute])
        triples |= dict.fromkeys(product(block.datasets, block.annotations, block.methods))
    return list(triples)


def compatible(
    triples: list[Triple], composer: Composer, asked_for: Sequence[str]
) -> tuple[list[Triple], list[str]]:
    """Return the triples whose method can train on the labels, and the methods that cannot."""
    why = {triple: composer.refusal(*triple) for triple in triples}
    for triple in [x for x in triples if not why[x] and x[2] not in asked_for]:
        cell = composer.cell(*triple, 0)
        if cell.annotation.target == AS_WRITTEN and (needed := cell.method.side_information):
            why[triple] = f"method {triple[2]} must be given {needed}"
    if not (kept := [triple for triple in triples if not why[triple]]):
        raise UserError(why[triples[0]])
    refused = [method for d, a, method in triples if why[d, a, method] and not asked_for]
    return kept, list(dict.fromkeys(refused))


def select(
    triples: list[Triple],
    composer: Composer,
    datasets: list[str],
    annotations: list[str],
    methods: list[str],
) -> list[Triple]:
    """Apply the filters. A method that the grid lacks joins it wherever it takes the labels."""
    for axis, (what, wanted) in enumerate([("dataset", datasets), ("annotation", annotations)]):
        present = {triple[axis] for triple in triples}
        for name in [name for name in wanted if name not in present]:
            if name in composer.catalogue.names(what):
                raise UserError(
                    f"{what}s= only filters, and these cells are on {', '.join(sorted(present))}."
                    f"\nTo run the grid on {name} instead, write {what}={name}."
                )
            raise unknown(f"{what} in this grid and profile:", name, present)
        triples = [triple for triple in triples if not wanted or triple[axis] in wanted]
    if not methods:
        return triples

    rows = list(dict.fromkeys(triple[:2] for triple in triples))
    chosen = [triple for triple in triples if triple[2] in methods]
    for method in methods:
        if all(triple[2] != method for triple in triples):
            fitting = [(d, a, method) for d, a in rows if not composer.refusal(d, a, method)]
            if not fitting:
                raise UserError(composer.refusal(*rows[0], method))
            chosen += fitting
    return chosen
