"""`tandemrl evaluate RUN`."""

import math
import statistics
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tandemrl.acting import video
from tandemrl.acting.evaluator import Evaluator
from tandemrl.commands.stored import Stored, allow_code, read_stored
from tandemrl.config import build
from tandemrl.errors import ConfigError
from tandemrl.execution.plan import acting_learner
from tandemrl.runs.saver import load_agent
from tandemrl.utils.runtime import runtime

MAX_EPISODES = 1_000_000


def evaluate(
    root: Path,
    *,
    agent: str,
    epsilon: float | None,
    episodes: int,
    seed: int | None,
    film: Path | None,
    config_dir: str | None,
) -> int:
    if epsilon is not None and not 0 <= epsilon <= 1:
        raise ConfigError(f"--epsilon {epsilon} is not a probability. Give a number from 0 to 1.")
    if not 1 <= episodes <= MAX_EPISODES:
        raise ConfigError(f"--episodes {episodes} is out of range. Give 1 to {MAX_EPISODES:,}.")
    if film:
        video.check_path(film)
    (config, _, manifest), states = read_stored(root, lambda stored: (stored, _states(stored, agent)))
    allow_code(config, config_dir, sections=("env", "network", "optimizer", *states))
    epsilon = config.epsilon.eval if epsilon is None else epsilon
    make_env, seed = partial(build.make_env, config.env), config.seed if seed is None else seed
    with (
        runtime(torch.device("cpu"), 1),
        closing(Evaluator(make_env, seed=seed, epsilon=epsilon)) as evaluator,
    ):
        learners = {}
        for name, state in states.items():
            if state["record"]["diverged_step"] is None:
                learners[name] = acting_learner(build.learner(config, name), build.space(config.env))
                learners[name].restore(state["tensors"] | {"optimizer": None})
        # Episodes that no evaluation during training has used.
        play = partial(evaluator.run, iteration=-1)
        print(f"Step {manifest.step:,}, epsilon {epsilon:g}, {episodes:,} episodes each.", flush=True)
        for name, learner in learners.items():
            played = play(learner.policy, most_episodes=episodes)
            assert played
            print(f"{name:8}{_summary(played.returns)}", flush=True)
        for name in states.keys() - learners.keys():
            print(f"{name:8}diverged at step {states[name]['record']['diverged_step']:,}, and cannot play.")
        if film and learners:
            reels = {name: video.Reel() for name in learners}
            for name, reel in reels.items():
                play(learners[name].policy, most_episodes=1, watch=reel.add, interrupted=reel.is_full)
            video.write(film, reels)
            print(f"Video: {film}")
    return 0


def _states(stored: Stored, agent: str) -> dict[str, dict[str, Any]]:
    files = {"active": stored.manifest.active, "passive": stored.manifest.passive}
    if agent == "passive" and not files["passive"]:
        raise ConfigError("--agent passive: this run has not reached its fork. Use --agent active.")
    chosen = {name: file for name, file in files.items() if file and agent in (name, "both")}
    return {name: load_agent(stored.store, stored.manifest, file)["learner"] for name, file in chosen.items()}


def _summary(returns: Sequence[float]) -> str:
    error = (
        f" (standard error {statistics.stdev(returns) / math.sqrt(len(returns)):.2f})" if returns[1:] else ""
    )
    return f"mean {statistics.fmean(returns):.2f}{error}, from {min(returns):g} to {max(returns):g}"
