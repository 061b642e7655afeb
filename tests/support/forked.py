"""helpers.start and helpers.run without the seconds that a new process spends on imports.

The command runs as `__main__` in a fork of the test's process, so it has its own exit status,
output, folder and limits, and it inherits the test's environment and patches. Keep it to one
thread: OpenMP's pool does not survive a fork.
"""

import functools
import importlib
import logging
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile

import helpers
import torch

from benchmark.launch import pool

# CUDA and macOS's libraries do not survive a fork either. There, new processes are started.
CAN_FORK = sys.platform == "linux" and not torch.cuda.is_available()
FORK = multiprocessing.get_context("fork")
USERS_CONTEXT = pool.worker_context


class Command:
    """The part of Popen's interface that the tests use."""

    def __init__(self, *arguments):
        self._files = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self._process = FORK.Process(target=self._main, args=arguments)
        self._process.start()
        self.pid = self._process.pid

    def _main(self, command, argv, cwd, preexec_fn, spawns):
        os.chdir(cwd)
        for number, file in enumerate(self._files, start=1):
            os.dup2(file.fileno(), number)
        sys.stdout, sys.stderr = (os.fdopen(n, "w", 1, encoding="utf-8") for n in (1, 2))
        logging.getLogger().handlers.clear()  # pytest's
        handlers = logging.getLogger("benchmark").handlers
        handlers.clear()
        os.register_at_fork(after_in_child=handlers.clear)  # or a worker's notes come twice
        pool.worker_context = USERS_CONTEXT if spawns else lambda: FORK
        if preexec_fn:
            preexec_fn()
        sys.argv[1:] = argv
        sys.modules.pop(f"benchmark.{command}", None)
        runpy.run_module(f"benchmark.{command}", run_name="__main__", alter_sys=True)

    @property
    def returncode(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    def communicate(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("the forked command", timeout)
        return [os.pread(file.fileno(), 2**24, 0).decode() for file in self._files]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._process.join()
        for file in self._files:
            file.close()


@functools.cache
def _warm_up():
    """Do once here what would take half of each forked command's time: imports and YAML files."""
    for name in ("benchmark.launch.dispatch", "jinja2", "torch.utils.tensorboard"):
        importlib.import_module(name)
    helpers.cell_and_site(*helpers.DELTA_ON_BARS)


def start(command, *argv, cwd, preexec_fn=None, spawns=False):
    """With `spawns`, a sweep's workers start as they do for a user."""
    if not CAN_FORK:
        return helpers.start(command, *argv, cwd=cwd, preexec_fn=preexec_fn)
    _warm_up()
    return Command(command, argv, cwd, preexec_fn, spawns)


def run(command, *argv, cwd, timeout=240, **options):
    with start(command, *argv, cwd=cwd, **options) as process:
        out, err = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(argv, process.returncode, out, err)
