"""The manual against the product: its settings exist, none is left out, and its commands run."""

import re
import shlex
from functools import cache
from pathlib import Path

import pytest
from helpers import COMPOSER, EXAMPLES, ONE_CORE, R2D2, SHORT, TESTS, call, jobs, placed, run_together

from tandemrl.config.overrides import COMMANDS
from tandemrl.config.schema import flatten, spell

ROOT = TESTS.parent
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
GROUPS = ("env", "network", "optimizer", "active", "passive", "schedule", "collector")
# Set by an option, not by the user.
INTERNAL = {f"{group}.name" for group in GROUPS} | {
    f"schedule.{k}" for k in ("active_learns", "collects", "rewinds")
}
# Keys that are stored or only typed, and attributes of Python objects.
NOT_IN_ANY_FILE = {"env.kwargs", "env.module_hash", "passive.bcq.threshold", "trainer.stop"}
SMALL = [*SHORT, "trainer.train_steps=12", "replay.warmup=8", "replay.batch_size=4", "trainer.eval_steps=3"]


@cache
def all_keys():
    choices = (f"{group}={option}" for group in GROUPS for option in COMPOSER.options(group))
    needs = {"env=gym": "env.id=CartPole-v1", "collector=dask": "collector.actors=2"}
    typed = (f"{choice} {needs.get(choice, '')}" for choice in choices if not choice.endswith("=custom"))
    found = {key for each in typed for key in flatten(jobs(*each.split())[0].config.plain())}
    return found - {"callbacks"} | {f"{group}._target_" for group in GROUPS[:5]}


def test_every_option_and_setting_is_in_the_reference():
    quoted = set(re.findall(r"[\w.]+", " ".join(re.findall(r"`([^`\n]+)`", PAGES["settings.md"]))))
    assert {option for group in GROUPS for option in COMPOSER.options(group)} - quoted == set()
    assert all_keys() - INTERNAL - quoted == set()


def test_every_setting_in_the_manual_exists():
    sections = "|".join({key.partition(".")[0] for key in all_keys() if "." in key})
    named = {key for text in PAGES.values() for key in re.findall(rf"`((?:{sections})\.[\w.]*\w)", text)}
    shared = {re.sub(r"^(active|passive)\.(?=network|optimizer|agent)", "", key) for key in named}
    assert len(shared) > 30
    settings = {key for key in shared if not key.endswith((".py", "._code_"))}
    assert settings - all_keys() - {*GROUPS} - NOT_IN_ANY_FILE == set()


@pytest.mark.parametrize(("column", "env"), [(1, "cartpole"), (2, "minatar"), (3, "atari")])
def test_each_suites_values_are_as_the_reference_says(column, env):
    section = PAGES["settings.md"].partition("## Each suite's values")[2].partition("\n## ")[0]
    rows = [
        [cell.strip(" `") for cell in row.split("|")[1:-1]] for row in re.findall(r"^\| `.*", section, re.M)
    ]
    settings = jobs(f"env={env}", "schedule=groundhog")[0].config.settings()
    assert len(rows) > 15
    stated = {row[0]: row[column].replace(",", "") for row in rows}
    assert stated == {key: spell(settings.get(key, settings.get(f"{key}.name"))) for key in stated}


@pytest.mark.parametrize(("column", "env"), [(1, "atari"), (2, "minatar"), (3, "cartpole")])
def test_r2d2s_sizes_are_as_its_page_says(column, env):
    rows = [
        row.split("|")[1:-1] for row in re.findall(r"^\| `[\w.]+` \| [\d,.]+ \|.*", PAGES["r2d2.md"], re.M)
    ]
    settings = jobs("experiment=r2d2", f"env={env}")[0].config.settings()
    assert len(rows) == 15
    assert all(settings[row[0].strip(" `")] == float(row[column].replace(",", "")) for row in rows)


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT if name == "README.md" else ROOT / "docs") / (target or name)
            assert path.exists(), (name, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings
            ]


def commands(text):
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", "").splitlines()
    lines = [
        line.replace("--config-dir examples", f"--config-dir={shlex.quote(str(EXAMPLES))}") for line in lines
    ]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tandemrl ")]


def shrunk(arguments):
    """One seed, a few steps, and no cluster."""
    small = [*R2D2[2:], "trainer.train_steps=12"] if "experiment=r2d2" in arguments else SMALL
    local = (
        text for text in (*arguments, *small, "seed=0") if not re.search("launcher|collector[=.][dw]", text)
    )
    typed = {text.partition("=")[0]: text for text in local}
    if "schedule.fork_from" in typed:
        typed["trainer.iterations"] = "trainer.iterations=4"
    elif "schedule.fork_iteration" in typed:
        typed["schedule.fork_iteration"] = "schedule.fork_iteration=1"
    return sorted(typed.values(), key=lambda text: "=" in text)


@pytest.mark.parametrize("name", ["tutorial.md", "sweeps.md", "checkpoints.md"])
def test_the_commands_of_a_page_run_in_order(name, monkeypatch):
    monkeypatch.setenv(*next(iter(ONE_CORE.items())))
    found = commands(PAGES[name])
    assert len(found) > 3
    for arguments in found:
        if arguments[0] in COMMANDS:
            call(*arguments)
        else:
            atari = "experiment=tandem_atari" in arguments
            call(*shrunk(arguments), *["env.game=pong", "network.width=8"] * atari)
    for code in re.findall(r"```python\n(.*?)```", PAGES[name], re.S):
        exec(code, {})
        assert list(Path().glob("*.png"))


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "experiments.md",
        "reproduction.md",
        "performance.md",
        "r2d2.md",
        "remedies.md",
        "own_code.md",
    ],
)
def test_the_studies_of_a_page_are_valid_and_their_last_job_runs(name):
    studies = [each for each in commands(PAGES[name]) if each[0] not in COMMANDS]
    assert studies
    for number, arguments in enumerate(studies):
        assert jobs(*(text for text in arguments if text != "-m"))
        (*_, last) = placed(str(number), *(text for text in shrunk(arguments) if text != "-m"))
        assert not run_together([last]) and last.finished
