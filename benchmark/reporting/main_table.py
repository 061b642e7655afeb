"""The one table of a grid that goes into a paper, as a float and as a bare tabular."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchmark.reporting.fitting import PAGE_SHARE, fit
from benchmark.reporting.latex import PACKAGES, bare_tabular, in_float, shrunk
from benchmark.reporting.latex_escapes import latex_text
from benchmark.reporting.layout import Arrangement, default_arrangement, lay_out
from benchmark.reporting.references import BIB_NAME, citation_keys
from benchmark.reporting.short_caption import short_caption
from benchmark.reporting.table import Row, Table, foremost

FLOAT, TABULAR, FULL = ".tex", "_tabular.tex", "_full.tex"  # after the grid's name
MANY_METHODS = Arrangement(("annotation", "method"), ("dataset", "metric"), bands="dataset")


@dataclass(frozen=True)
class MainTable:
    title: str
    tables: Sequence[Table]  # of any profiles and protocols, of which it shows one
    arrangement: Arrangement | None = None
    paper: int | None = None  # the number of the table to quote from

    def files(self, name: str) -> dict[str, str]:
        """Their texts, by suffix."""
        if not (tables := foremost(self.tables)):
            return dict.fromkeys([FLOAT, TABULAR], "% This table has no cells.\n")
        rows = [row for table in tables for row in table.rows]
        counts = Counter(len(row.done) for row in rows if row.done)
        seeds = max(counts, key=lambda n: (counts[n], n), default=0)
        ways = (
            [self.arrangement] if self.arrangement else [default_arrangement(tables), MANY_METHODS]
        )
        unbanded = [replace(way, most_columns=sys.maxsize) for way in ways]
        fitted = fit([x for way in unbanded for x in lay_out(tables, way, self.paper)], seeds)

        caption = latex_text(short_caption(self.title, tables, fitted, seeds, self.paper))
        label = re.sub(r"[^\w-]", lambda x: f"-{ord(x[0]):x}", name, flags=re.ASCII)
        top = [rf"\caption{{{caption}}}", rf"\label{{tab:{label}}}", r"\medskip"]
        body = bare_tabular(fitted.layout, fitted.how)
        texts = {FLOAT: in_float([*top, *shrunk(body, PAGE_SHARE)], fitted.wide), TABULAR: body}
        return {key: "\n".join([*_comments(name, rows), *x, ""]) for key, x in texts.items()}


def _comments(name: str, rows: Sequence[Row]) -> list[str]:
    """Citations are only offered, so that the table needs no bibliography."""
    lines = [f"% Needs {PACKAGES}", f"% All runs and notes are in {' '.join(name.split())}{FULL}."]
    cited: dict[str, dict[str, None]] = {}
    for row in rows:
        if keys := citation_keys(row.name("method")):
            cited.setdefault(",".join(keys), {})[row.runs[0].display["method"]["label"]] = None
    lines += [f"% To cite the methods from {BIB_NAME}:"] if cited else []
    return lines + [rf"%   {latex_text(', '.join(x))} \cite{{{keys}}}" for keys, x in cited.items()]
