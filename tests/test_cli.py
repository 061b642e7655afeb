"""The `delta-bench` command."""

import importlib
import json
import sys
from importlib import metadata
from pathlib import Path

import pytest

import benchmark
from benchmark.__main__ import COMMANDS, main


@pytest.fixture
def call(monkeypatch, capsys):
    monkeypatch.setattr("benchmark.support.terminal.show_notes", lambda: None)

    def call(*argv):
        monkeypatch.setattr(sys, "argv", ["delta-bench", *argv])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call


def test_every_module_with_a_main_is_a_command():
    modules = Path(benchmark.__file__).parent.glob("[!_]*.py")
    assert {x.stem for x in modules if "\ndef main(" in x.read_text()} == set(COMMANDS)


@pytest.mark.parametrize("argv", [["--help"], []])
def test_the_help_lists_every_command_with_an_example(call, argv):
    status, out, _ = call(*argv)
    assert status == 0
    for command in COMMANDS:
        assert f"\n  {command} " in out
        assert f"  delta-bench {command}" in out


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_own_help(call, command):
    status, out, _ = call(command, "--help")
    assert status == 0
    assert out.startswith(f"usage: delta-bench {command} ")
    assert importlib.import_module(f"benchmark.{command}").__doc__.strip() in out


def test_the_version_is_the_installed_one(call):
    assert call("--version")[:2] == (0, f"delta-bench {metadata.version('delta-bench')}\n")


def test_settings_reach_the_command(call, tmp_path):
    settings = ["+grid=demo", "seeds=[3]", "format=json", f"results_dir={tmp_path}"]
    status, out, _ = call("status", *settings)
    assert status == 0
    assert {(cell["seed"], cell["state"]) for cell in json.loads(out)} == {(3, "missing")}


@pytest.mark.parametrize(
    ("argv", "said"),
    [(["swep"], "choose from"), (["sweep", "+grid=tabel1"], "Did you mean table1")],
)
def test_a_mistake_gets_a_message_and_no_traceback(call, argv, said):
    status, _, err = call(*argv)
    assert status == 2
    assert said in err
    assert "Traceback" not in err
