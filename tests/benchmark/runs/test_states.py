"""A cell's state, as its folder shows it."""

from stopping import stop_after

from benchmark.launch.run_cell import run_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.status import announcing_queue, queued_ids
from benchmark.support.files import file_lock


def test_states(plan):
    cell, site = plan()
    folder = RunFolder(site.results_dir, cell)
    assert folder.state() == "missing"
    with announcing_queue(site.results_dir, [cell.evaluation_id]):
        assert folder.state(queued_ids(site.results_dir)) == "queued"
    stop_after(3, cell, site)
    assert (folder.state(queued_ids(site.results_dir)), folder.logged_steps()) == ("interrupted", 3)
    with file_lock(folder.lock, "the cell"):
        assert folder.state() == "running"
    folder.record_failure("it broke")
    assert (folder.state(), folder.failure()) == ("failed", "it broke")
    run_cell(cell, site)
    assert (folder.state(), folder.failure()) == ("done", None)
