"""A trial of the user's environment before training."""

from collections.abc import Callable
from contextlib import closing
from random import Random
from typing import NamedTuple

import numpy as np

from tandemrl.envs.base import Env, EnvError
from tandemrl.envs.gym import GymEnv
from tandemrl.envs.wrappers import refuse_lasting_state
from tandemrl.errors import ConfigError

TRIAL_STEPS = 24


class Contract(NamedTuple):
    """`notes` are sentences for the start of a run."""

    seed_determines: bool = True
    notes: tuple[str, ...] = ()


class _Trial(NamedTuple):
    frames: list[np.ndarray]
    outcomes: list[tuple[float, bool, bool]]

    def equals(self, other: "_Trial") -> bool:
        return self.outcomes == other.outcomes and np.array_equal(self.frames, other.frames)


def check(make_env: Callable[[], Env]) -> Contract:
    """Play the same few steps twice in one copy of the environment, and once in another.

    Raises ConfigError if the environment cannot be trained on. The paper's suites are trusted.
    """
    with closing(make_env()) as env:
        if env.space.from_paper:
            return Contract()
        first, again = _play(env), _play(env)
    if env.space.reader:
        env.space.reader.check_scale(first.frames)
    with closing(make_env()) as other:
        repeats, copies_agree = first.equals(again), first.equals(_play(other))
    if repeats and copies_agree:
        return Contract()
    if copies_agree and isinstance(env, GymEnv) and env.wrapped is not env.unwrapped:
        with closing(make_env()) as fresh:
            assert isinstance(fresh, GymEnv)
            refuse_lasting_state(fresh.wrapped, TRIAL_STEPS)
    notes = [
        "No seed determines this environment, so the run cannot be repeated exactly, and resumes with a new "
        "episode. To mend that, call super().reset(seed=seed) and draw from self.np_random."
    ]
    if repeats:
        notes.append(
            "Its constructor makes each copy different, so evaluation plays other tasks than training does."
        )
    return Contract(seed_determines=False, notes=tuple(notes))


def _play(env: Env) -> _Trial:
    random = Random(0)
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # As in training: the checks report these.
            trial = _Trial([env.reset(0)], [])
            for step in range(1, TRIAL_STEPS + 1):
                frame, reward, continues, ended = env.step(random.randrange(env.space.actions))
                trial.frames.append(frame)
                trial.outcomes.append((reward, continues, ended))
                if ended:
                    trial.frames.append(env.reset(step))
    except EnvError as error:
        raise ConfigError(str(error)) from error
    return trial
