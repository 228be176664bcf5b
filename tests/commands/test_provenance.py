"""Which code and libraries a run's results come from, and what is said when they change."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import SHORT, TESTS, TINY, call, results

from tandemrl.runs import provenance
from tandemrl.runs.folder import RunFolder
from tandemrl.runs.table import change_notices


@pytest.mark.parametrize(
    ("file", "added", "counts"),
    [
        ("losses/value.py", "SCALE = 2", True),
        ("envs/classic.py", "SCALE = 2", True),
        ("execution/a_new_module.py", "SCALE = 2", True),
        ("config/build.py", "SCALE = 2", True),
        ("losses/value.py", '\n\n# A comment.\n"""And a text."""', False),
        ("analysis/report.py", "SCALE = 2", False),
        ("cli.py", "SCALE = 2", False),
    ],
)
def test_the_hash_of_our_code_follows_what_can_change_results(tmp_path, file, added, counts):
    package = shutil.copytree(
        TESTS.parent / "src/tandemrl", tmp_path / "copy", ignore=lambda *_: ["__pycache__"]
    )
    with (package / file).open("a") as source:
        print(added, file=source)
    assert (provenance.code_hash(package) != provenance.code_hash()) == counts


def test_a_run_resumes_with_other_code_and_libraries_and_says_so(caplog, capsys):
    call(*TINY, "output_dir=whole")
    call(*TINY, "trainer.iterations=1", "output_dir=run")
    assert "ran with" not in caplog.text
    record = json.loads(Path("run/run.json").read_text())
    assert record["code"] == provenance.code_hash()
    record["code"], record["versions"]["numba"] = "0123456789ab", "0.1"
    Path("run/run.json").write_text(json.dumps(record))
    notice = (
        f"run ran with tandemrl's training code 0123456789ab (now {provenance.code_hash()}), numba 0.1 (now"
    )
    for iterations in (1, 3, 3):  # Finished, continued, and finished with results of both.
        caplog.clear()
        call(*TINY, f"trainer.iterations={iterations}", "output_dir=run")
        assert notice in caplog.text
    assert results("run") == results("whole")
    starts = provenance.starts(RunFolder(Path("run")).provenance())
    assert [(each["from_step"], each["code"]) for each in starts] == [
        (0, "0123456789ab"),
        (90, provenance.code_hash()),
    ]
    capsys.readouterr()
    call("status", ".")
    assert [line.endswith("code, numba") for line in capsys.readouterr().out.splitlines()[1:3]] == [
        True,
        False,
    ]


def test_a_thousand_changed_runs_take_a_few_lines():
    folders = [RunFolder(Path(f"seed={seed}")) for seed in range(1000)]
    for seed, folder in enumerate(folders):
        folder.path.mkdir()
        (folder.path / "run.json").write_text(
            json.dumps({"format": 3, "code": f"v{seed % 10}", "versions": {}})
        )
    lines = change_notices(Path(), folders)
    assert len(lines) == 6
    assert lines[0].startswith("seed=0, seed=10, seed=20 and 97 more ran with tandemrl's training code v0")
    assert "each of the 1,000 runs" in lines[4]


def test_the_package_that_provides_the_environment_is_recorded():
    pytest.importorskip("minigrid")
    typed = [
        "env=gym",
        "env.id=minigrid:MiniGrid-Empty-5x5-v0",
        "env.wrappers=[minigrid.wrappers.ImgObsWrapper]",
    ]
    call(*SHORT, *typed, "trainer.iterations=1", "output_dir=run")
    assert RunFolder(Path("run")).provenance()["versions"]["minigrid"] == version("minigrid")


def test_a_fork_keeps_the_record_of_the_run_that_trained_its_trunk():
    call(*TINY, "trainer.iterations=1", "output_dir=source")
    call(*TINY, "schedule=groundhog", "schedule.fork_from=source", "output_dir=fork")
    starts = provenance.starts(RunFolder(Path("fork")).provenance())
    assert [each["command"].rpartition("=")[2] for each in starts] == ["source", "fork"]


def test_a_note_is_kept_and_can_be_added_to_a_finished_run():
    call(*TINY, "trainer.iterations=1", "+tags=[pilot]", "output_dir=run")
    call(*TINY, "trainer.iterations=1", "+note=hello", "output_dir=run")
    call(*TINY, "output_dir=run")
    config = RunFolder(Path("run")).config()
    assert (config.note, config.tags) == ("hello", ["pilot"])
