"""The everyday calls show their options: to `inspect`, to `help()` and to a type checker."""

import ast
import doctest
import inspect
import pickle
import re
import subprocess
import sys

import pytest
import write_stub

import tmseg
from helpers import ROOT
from tmseg.api.calls import CALLS
from tmseg.core.commands import GROUPS, command_named
from tmseg.core.commands.request import Request

EVERYDAY = sorted(GROUPS["Everyday jobs"].keys() - {"info", "paint"})


@pytest.mark.parametrize("name", EVERYDAY)
def test_each_option_is_a_typed_and_described_keyword(name):
    call = getattr(tmseg, name)
    parameters = inspect.signature(call).parameters
    assert all(p.kind != p.VAR_KEYWORD and p.annotation is not p.empty for p in parameters.values())
    for option in command_named(name).options.values():
        if not (option.positional or option.shell_only or option.required):
            assert parameters[option.name].default == option.default
            assert f"\n    {option.name}: " in inspect.getdoc(call)
    assert "quiet" not in parameters and pickle.loads(pickle.dumps(call)) is call


def test_fit_and_load_show_only_what_they_take():
    fit, load = (inspect.signature(call).parameters for call in (tmseg.fit, tmseg.load))
    assert "topics" in fit and "output" not in fit
    assert "scale" in load and not load.keys() & {"topics", "output", "recursive"}


def test_the_stub_is_up_to_date():
    stored, due = map(ast.parse, (write_stub.STUB.read_text(), write_stub.stub_text()))
    assert ast.dump(stored) == ast.dump(due), "run scripts/write_stub.py"


def test_a_type_checker_finds_the_mistakes_in_a_script_and_no_others(tmp_path):
    script = """
import pathlib, numpy, tmseg
labels = tmseg.segment(numpy.zeros((9, 9)), method="gmm", classes=3, bands=[3, 2, 1], seed=1)
tmseg.segment("photos/", topics="auto", output=pathlib.Path("labels"))
tmseg.measure(labels, per="region", pixel_size="0.5um", keep=["grain", 2], images="photos/")
tmseg.relabel(labels, map={0: "sky"})
tmseg.segment(["a.png"], model=tmseg.learn("photos/", "truth/", names=["sky", "sea"]))
tmseg.segment("photos/", topic=3)  # wrong
tmseg.segment("photos/", method="magic")  # wrong
tmseg.measure(labels, min_aera=3)  # wrong
tmseg.learn("photos/", "truth/", steps="many")  # wrong
tmseg.fit("photos/", output="labels/")  # wrong
tmseg.evaluate(labels, labels).no_such_thing  # wrong
"""
    (tmp_path / "script.py").write_text(script)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "script.py"],
        cwd=ROOT, capture_output=True, text=True,
    )  # fmt: skip
    found = {int(line) for line in re.findall(r"script.py:(\d+): error", checked.stdout)}
    wrong = {n for n, line in enumerate(script.split("\n"), 1) if line.endswith("# wrong")}
    assert found == wrong, checked.stdout + checked.stderr


@pytest.mark.parametrize("name", CALLS)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(tmseg, name).__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_importing_the_package_loads_no_library():
    script = "import sys, tmseg; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_shipped_config_is_found_by_name_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_path = Request.of("mask", {"config": ROOT / "configs/topic-masks.toml"}).tables
    (tmp_path / "topic-masks").mkdir()  # An output folder of that name does not hide it.
    assert by_path and Request.of("mask", {"config": "topic-masks"}).tables == by_path
    (tmp_path / "maxent").write_text("[mask]\nsize = 5")
    assert Request.of("mask", {"config": "maxent"})["size"] == 5
