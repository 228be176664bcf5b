"""`tandemrl report`: what it draws, and what it writes."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ENVIRONMENT, SHORT, TINY, call, command, jobs, results
from made_up_runs import config, start, write_run, write_sweep
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex

from tandemrl import ConfigError
from tandemrl.analysis import curves, finals
from tandemrl.analysis.drawing import GREY, bands
from tandemrl.analysis.findings import Findings


def figures(smooth=1):
    (suite,) = Findings.read(Path("runs")).suites
    return dict([*curves.over_time(suite, smooth=smooth), *finals.at_the_end(suite)])


def lines(ax):
    """Each curve's colour and points."""
    drawn = [each for each in ax.collections if isinstance(each, LineCollection)][-1]
    return [(to_hex(c), s.tolist()) for c, s in zip(drawn.get_colors(), drawn.get_segments(), strict=True)]


def table(root, name="summary"):
    with Path(root, f"report/{name}.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_real_sweep_becomes_figures_tables_and_one_page():
    typed = "experiment=fork_fixed_policy env=cartpole seed=0,1 schedule.fork_iteration=1 output_dir=runs"
    suggested = re.search(r"Figures: \S+ (.*)", command(*typed.split(), *TINY).stdout)[1]
    assert "runs/report/index.html" in command(*suggested.split()).stdout
    page, written = (
        Path("runs/report/index.html").read_text(),
        {p.name for p in Path("runs/report").iterdir()},
    )
    names = ["returns", *curves.DIAGNOSTICS]
    assert {f"{name}.{kind}" for name in names for kind in ("png", "pdf")} < written
    assert page.count('src="data:image/png') == page.count("src=") == sum(n.endswith(".png") for n in written)
    assert "href=" not in page and "experiment=fork_fixed_policy" in page and "replay.batch_size" in page
    last = [float(results(path, "passive")[-1]["eval_return"]) for path in Path("runs").glob("*tandem*")]
    (row,) = (row for row in table("runs") if row["variant"] == "schedule=tandem")
    assert float(row["passive"]) == pytest.approx(np.mean(last), rel=1e-5)


def test_a_real_divergence_stays_in_its_group_and_loses_to_the_baseline():
    typed = "-m seed=0,1 network.depth=0 passive.optimizer._target_=torch.optim.SGD output_dir=runs"
    command(*typed.split(), *SHORT, "passive.optimizer.lr=0.001,1e9")
    printed = command("report", "runs").stdout
    returns = [row["eval_return"] for path in Path("runs").glob("*seed*") for row in results(path)]
    lowest = min(float(each) for each in returns if each)
    calm, wild = table("runs")
    assert (calm["diverged"], wild["diverged"], wild["runs"], wild["left_out"]) == ("0", "2", "2", "0")
    assert float(wild["passive"]) == pytest.approx(lowest, rel=1e-5)
    assert wild["active"] == calm["active"] and float(wild["passive_difference"]) <= 0
    assert "the passive learner diverged on seeds 0 (step" in printed


def test_a_lost_row_is_rebuilt_as_the_report_says():
    command(*TINY, "output_dir=run")
    path, before = Path("run/results.csv"), results("run")
    path.write_text("".join(line for line in path.read_text().splitlines(True) if ",90,active" not in line))
    assert "Delete results.csv and repeat the command" in command("report", "run", status=1).stderr
    path.unlink()
    command(*TINY, "output_dir=run")
    assert results("run") == before


def test_every_output_counts_diverged_and_exploded_seeds_and_shows_each_seed(capsys):
    active = [0, 100, 100, 100]
    for seed, (passive, faults) in enumerate(
        [
            ([0, 80, 80, 80], {}),
            ([0, 80, 80, 5], {("passive", "exploded"): 2500}),
            ([0, 80, None, None], {("passive", "exploded"): 700, ("passive", "diverged"): 1200}),
        ]
    ):
        write_run(
            f"runs/{seed}",
            config(f"seed={seed} trainer.iterations=3"),
            active,
            passive,
            faults=faults,
            loss=1,
        )
    call("report", "runs")
    texts = [Path("runs/report", name).read_text() for name in ("summary.md", "index.html")]
    texts.append(Path("runs/report/summary.tex").read_text() + Path("runs/report/seeds.tex").read_text())
    for text in (capsys.readouterr().out, *texts):
        words = " ".join(re.sub("<[^>]*>", " ", text).split())
        assert "1 (from step 1,200)" in words and "2 (from step 700)" in words
        assert "80.0 5.00(ec) 0.00(de)" in words and "0.67 [0.09, 0.99]" in words
        assert "passive learner exploded on seeds 1 (from step 2,500), 2 (from step 700)" in words
    drawn = figures()
    (row,) = table("runs")
    (returns,), (bars,) = drawn["returns"].axes, drawn["relative_final"].axes
    assert lines(returns)[1][1][-1][1] == pytest.approx(85 / 3)
    assert (row["passive"], row["relative"]) == ("28.3333", "0.283333")
    assert [each[-1, 1] for each in returns.collections[-2].get_segments()] == [80, 5, 0]
    assert bars.patches[0].get_width() == pytest.approx(0.85 / 3)
    assert {line.get_marker(): line.get_xdata().tolist() for line in bars.lines} == {
        ".": [0.8, 0.05],
        "x": [0],
    }
    # The loss is the other seeds' once one has diverged, and a cross marks the step.
    assert [y for _, y in lines(drawn["loss"].axes[0])[1][1]] == [0, 80, 80, 42.5]
    assert drawn["loss"].axes[0].lines[0].get_xydata().tolist() == [[2000, 80]]


def test_diagnostics_over_many_tasks_survive_a_divergence_on_every_seed():
    games = ["pong", "breakout", "seaquest", "boxing", "enduro", "qbert", "alien"]
    for game in games:
        faults = {("passive", "diverged"): 1} if game == "pong" else {}
        own = config(f"env=atari env.game={game} trainer.iterations=1")
        write_run(f"runs/{game}", own, [0, 9], [0, None if faults else 4], faults=faults, loss=1)
    assert [lines(ax)[1][1][-1][1] for ax in figures()["loss"].axes] == [4, 4]


def test_many_runs_of_other_code_make_short_notes_and_are_all_named_in_a_table(capsys):
    for job in jobs("seed=range(40)", "trainer.iterations=1"):
        own = [start("new" if job.config.seed % 2 else "old")]
        write_run(f"runs/{job.config.seed}", job.config, [0, 99], [0, 50], starts=own)
    call("report", "runs")
    printed = capsys.readouterr().out
    assert "With code new: runs 1, 3, 5," in printed and "23 and 8 more" in printed
    assert "Each seed" not in printed and len(printed.splitlines()) < 12
    assert [row["software"][:8] for row in table("runs", "seeds")] == ["code old", "code new"] * 20


def test_the_report_loads_no_torch():
    write_sweep("runs", "passive=dqn,cql optimizer=adam,rmsprop trainer.iterations=1", lambda c: 1)
    imports = command("report", "runs", env=ENVIRONMENT | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert re.search(r"\| +pandas$", imports, re.MULTILINE) and not re.search(r"\| +torch\b", imports)


def test_bands_are_half_a_standard_deviation_and_the_range():
    mean, dark, light = bands(np.array([[1.0], [5.0]]))
    assert (mean.tolist(), dark.tolist(), light.tolist()) == ([3], [[2], [4]], [[1], [5]])


def test_a_shared_active_agent_is_one_grey_curve_and_each_game_a_panel():
    overrides = "env=atari env.game=pong,seaquest passive.updates=1,2 seed=0,1 trainer.iterations=1"
    write_sweep("runs", overrides, lambda c: 10 * c.passive.updates + 2 * c.seed)
    pong, seaquest = figures()["returns"].axes
    assert (pong.get_title(), seaquest.get_title()) == ("atari/pong", "atari/seaquest")
    # One iteration is a million frames.
    assert [points[-1] for _, points in lines(pong)] == [[1, 100], [1, 11], [1, 21]]
    assert [colour == GREY for colour, _ in lines(pong)] == [True, False, False]


def test_each_active_agent_has_a_panel_on_its_tasks_scale():
    write_sweep("runs", "optimizer.lr=1,2 trainer.iterations=1", lambda c: 200 * c.optimizer.lr)
    first, second = figures()["returns"].axes
    assert first.get_title() == "cartpole: optimizer.lr=1.0"
    assert first.get_ylim() == second.get_ylim() and first.get_ylim()[1] >= 400


def test_a_fork_is_marked_and_its_passive_curve_starts_there():
    overrides = (
        "schedule=fork_fixed_policy schedule.fork_iteration=2 sweep.unforked=true trainer.iterations=4"
    )
    write_sweep("runs", overrides, lambda c: 1)
    (ax,) = figures()["relative"].axes
    assert sorted(points[0][0] for _, points in lines(ax)) == [1000, 2000]
    assert [line.get_xdata()[0] for line in ax.lines] == [2000]


def test_the_human_normalised_curve_is_the_median_over_games():
    scores = {"pong": 1, "breakout": 2, "seaquest": 90}
    overrides = f"env=atari env.game={','.join(scores)} trainer.iterations=1"
    write_sweep("runs", overrides, lambda c: scores[c.env.game], human_normalized_score=0.5)
    drawn = figures()
    assert [points[-1][1] for _, points in lines(drawn["human_normalized"].axes[0])] == [50, 1]
    bars = drawn["relative_final"].axes[0]
    assert [bar.get_width() for bar in bars.patches] == [0.9, 0.02, 0.01]
    assert [text.get_text() for text in bars.texts] == ["atari/seaquest", "atari/breakout", "atari/pong"]


def test_the_median_over_games_survives_a_lost_seed_in_each():
    overrides = "env=atari env.game=pong,breakout seed=0,1 trainer.iterations=1"
    write_sweep("runs", overrides, lambda c: 10 * c.seed, human_normalized_score=1)
    for name in ("env.game=pong,seed=0", "env.game=breakout,seed=1"):
        shutil.rmtree(f"runs/{name}")
    (ax,) = figures()["human_normalized"].axes
    assert lines(ax)[1][1][-1] == [1, 5] and "seeds differ" in ax.get_title()


def test_the_grid_has_depth_upwards_and_width_across():
    overrides = "network.width=32,4 network.depth=1,2,3 trainer.iterations=1"
    write_sweep("runs", overrides, lambda c: c.network.width + c.network.depth)
    (image,) = figures()["width_by_depth"].axes[0].images
    assert image.get_array().tolist() == [[0.05, 0.33], [0.06, 0.34], [0.07, 0.35]]


def test_smoothing_is_centred_and_says_so():
    write_run("runs", jobs("trainer.iterations=4")[0].config, [0, 0, 9, 0, 0], [0] * 5)
    (ax,) = figures(smooth=3)["returns"].axes
    assert [y for _, y in lines(ax)[0][1]] == [0, 3, 3, 3, 0]
    assert "3 iterations" in ax.get_xlabel()


@pytest.mark.parametrize(("last", "scale"), [(900, "linear"), (1e12, "symlog")])
def test_values_that_explode_get_a_logarithmic_axis(last, scale):
    write_run("runs", jobs("trainer.iterations=2")[0].config, [1, 2, 3], [1, 2, last], mean_q=1)
    assert figures()["mean_q"].axes[0].get_yscale() == scale


def test_names_stay_text():
    name = r"=1+<script>|$\bad_{%"
    named = config("env=gym env.id=x trainer.iterations=1").updated("env", id=name)
    write_run("<b>/=good", named, [0, 2], [0, 1], starts=[start("<script>")])
    write_run("<b>/<i>\n\\x", named.model_copy(update={"seed": 1}), [0], [0], state="failed")
    call("report", "<b>")
    html, markdown, latex = (
        Path("<b>/report", n).read_text() for n in ("index.html", "summary.md", "summary.tex")
    )
    assert "=1+&lt;script&gt;|" in html and not re.search("<script>|<i>|<h1><b>", html)
    assert r"=1+\<script\>\|\$\\bad\_{%" in markdown
    assert r"=1+\textless{}script\textgreater{}\textbar{}\$\textbackslash{}bad\_\{\%" in latex
    assert latex.splitlines()[-1].startswith(r"% <i> \x is left out")
    assert table("<b>")[0]["task"] == f"'{name}"
    assert [(row["task"], row["run"]) for row in table("<b>", "seeds")] == [(f"'{name}", "'=good")]


def test_a_report_replaces_its_own_files_and_no_others():
    write_sweep("runs", "network.width=4,8 network.depth=1,2 trainer.iterations=1", lambda c: 1)
    Path("runs/report").mkdir()
    (mine := Path("runs/report/summary.md")).write_text("mine")
    with pytest.raises(ConfigError, match=r"summary\.md is not from an earlier report"):
        call("report", "runs")
    mine = mine.rename("runs/report/notes.md")
    call("report", "runs")
    assert Path("runs/report/width_by_depth.pdf").exists()
    for path in Path("runs").glob("*depth=2*"):
        shutil.rmtree(path)
    call("report", "runs")
    assert not Path("runs/report/width_by_depth.pdf").exists() and mine.read_text() == "mine"


@pytest.mark.parametrize("returns", [[], [5], [5, None]], ids=["no row", "untrained", "not evaluated"])
def test_a_run_with_next_to_nothing_in_it_is_reported_as_such(returns):
    write_run("runs", jobs()[0].config, returns, returns, state="stopped")
    call("report", "runs")
    assert "stopped" in Path("runs/report/summary.md").read_text()


def test_a_folder_without_runs_is_refused():
    assert "holds no run" in command("report", "nowhere", status=1).stderr
    assert not Path("nowhere").exists()
