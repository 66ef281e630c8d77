import gc
import sys

import pytest

from costmeter.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["costmeter", *arguments])
        with pytest.raises(SystemExit) as ended:
            main.main()
        assert gc.isenabled()
        return ended.value.code, "".join(capsys.readouterr())

    yield run
    gc.unfreeze()


@pytest.mark.parametrize("words", ["budgets apply --help", "budgets apply -h", "help budgets apply"])
def test_every_usual_way_to_ask_for_help(run, words):
    status, said = run(*words.split())
    assert (status, said.startswith("Usage: costmeter budgets apply")) == (0, True)


def test_help_for_a_misspelt_command_suggests_one(run):
    status, said = run("help", "budget")
    assert (status, "did you mean `budgets`?" in said) == (2, True)


@pytest.mark.parametrize(("command", "extra"), [("migrate", "server"), ("up", "local")])
def test_any_missing_package_names_the_extra(run, monkeypatch, command, extra):
    def lacking(_):
        raise ModuleNotFoundError(name="pogo_core")

    monkeypatch.setattr(main, "import_module", lacking)
    cure = f"install costmeter again with [{extra}]"
    assert run(command) == (2, f"costmeter: `{command}` needs pogo_core, which is missing: {cure}\n")
