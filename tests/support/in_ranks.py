"""Calling a function in several processes that are joined as the ranks of a cell."""

import pickle
import tempfile
from pathlib import Path

import forked
import pytest
import torch

from benchmark.support import ranks


def in_ranks(world_size, function):
    """Each rank's value, in order."""
    if not forked.CAN_FORK:
        pytest.skip("the ranks are forked from the test")

    def main(rank):
        with ranks.joined(rank, world_size, torch.device("cpu"), Path(folder, "store")):
            Path(folder, str(rank)).write_bytes(pickle.dumps(function()))

    with tempfile.TemporaryDirectory() as folder:
        processes = [forked.FORK.Process(target=main, args=[n]) for n in range(world_size)]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(600)
                assert process.exitcode == 0
        finally:
            for process in processes:
                process.kill()
        return [pickle.loads(Path(folder, str(n)).read_bytes()) for n in range(world_size)]
