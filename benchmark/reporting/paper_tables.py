"""The paper's five tables: their layouts, and which of a folder's results each one shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.reporting.layout import Layout
from benchmark.reporting.pivot import METRICS_DOWN, ONE_METRIC, Arrangement, lay_out
from benchmark.reporting.results import Run
from benchmark.reporting.table import Table, build_tables

TABLE_2_MODULES = ("tdsm", "cad", "sbdc", "rtdc")
TABLE_4_METRICS = ("fid", "is", "labels_before", "labels_after", "accuracy")
METHODS_ACROSS = Arrangement(("dataset", "annotation", "metric"), ("method",))


@dataclass(frozen=True)
class PaperTable:
    number: int
    about: str
    arrangement: Arrangement
    metrics: tuple[str, ...] = ()  # all that were measured, if empty

    @property
    def name(self) -> str:
        """Of its grid and its files."""
        return f"table{self.number}"

    @property
    def title(self) -> str:
        return f"Table {self.number}"

    def tables(self, runs: Sequence[Run], title: str | None = None) -> list[Table]:
        return build_tables(runs, title or self.title, self.metrics)

    def layouts(self, tables: Sequence[Table]) -> list[Layout]:
        return lay_out(tables, self.arrangement, self.number)


PAPER_TABLES = {
    table.name: table
    for table in (
        PaperTable(1, "Generation from weak labels", METRICS_DOWN),
        PaperTable(2, "Noise-robust diffusion baselines", METHODS_ACROSS),
        PaperTable(3, "Classification", ONE_METRIC, ("accuracy",)),
        PaperTable(4, "People's labels", Arrangement(("dataset",), ("metric",)), TABLE_4_METRICS),
        PaperTable(5, "The classifier's cost", Arrangement(("dataset", "metric"), ("method",))),
    )
}


def home(run: Run) -> str:
    """The one table or figure that is sure to show the run. A user's method goes to Table 1."""
    if run.study_name:
        return "table5" if run.study_name == "schedules" else "figure1"
    package, _, rest = run.settings["method"]["_target_"].partition(".")
    module = rest.removeprefix("diffusion.").partition(".")[0]
    if package == "baselines" and module == "cond_prior":
        return module
    if run.pretrained and "samples" in run.protocol:
        return "table1"
    if run.name("annotation") == "real":
        return "table4"
    if package != "baselines" or module == "two_stage":
        return "table1"
    return "table2" if module in TABLE_2_MODULES else "table3"
