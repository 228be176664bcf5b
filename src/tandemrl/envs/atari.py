"""Atari 2600 games under the DQN protocol (Mnih et al., 2015)."""

import csv
from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np
from ale_py import ALEInterface, AtariVectorEnv, LoggerMode

from tandemrl.envs.base import DEFAULT_EPISODE_CAP, Env, Space, Step
from tandemrl.settings import Count, Fraction
from tandemrl.utils.games import atari_games, canonical_name

MAX_NOOPS = 30
# Under random play, the 57 usual games take 110 to 1,400 bytes a frame. Later screens may take more.
PACKED_BYTES = 1900


class Atari(Env):
    """Four frames an action, 1 to 30 no-op frames on reset, raw rewards.

    Args:
        sticky_actions: A probability per frame.
        all_actions: All 18, in place of the game's minimal set.
        terminal_life: A lost life stops bootstrapping, though not the episode.
    """

    slow_to_seed = True  # Seeding reloads the ROM, which takes as long as 400 steps.

    def __init__(
        self,
        game: str,
        *,
        max_episode_steps: Count | None = DEFAULT_EPISODE_CAP,
        sticky_actions: Fraction = 0.0,
        terminal_cap: bool = False,
        all_actions: bool = False,
        terminal_life: bool = True,
    ) -> None:
        super().__init__(
            DEFAULT_EPISODE_CAP if max_episode_steps is None else max_episode_steps,
            sticky_actions,
            terminal_cap,
        )
        game = canonical_name(game, atari_games(), key="env.game")
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._emulator = AtariVectorEnv(
            game,
            num_envs=1,
            num_threads=1,
            max_num_frames_per_episode=2**31 - 1,  # `Env.step` applies the cap.
            repeat_action_probability=sticky_actions,
            full_action_space=all_actions,
            img_height=84,
            img_width=84,
            grayscale=True,
            stack_num=4,
            frameskip=4,
            maxpool=True,
            noop_max=MAX_NOOPS + 1,  # Exclusive.
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=False,
        )
        self.noops = self.lives = 0
        self._sent, self._terminal_life = False, terminal_life
        self.space = Space(
            frame=(84, 84),
            dtype="uint8",
            actions=len(self._emulator.ale.get_action_set()),
            stack=4,
            scale=(1 / 255,),
            reference_scores=_reference_scores().get(game),
            packed_bytes=PACKED_BYTES,
            episode_cap=self.max_episode_steps,
            from_paper=True,
        )

    def _reset(self, seed: int | None) -> np.ndarray:
        observations, info = self._emulator.reset(seed=None if seed is None else seed % 2**31)
        self.noops, self.lives = int(info["episode_frame_number"][0]), int(info["lives"][0])
        # The emulator also draws zero no-ops, which the protocol does not.
        return observations[0] if self.noops else self._reset(None)

    def _send(self, action: int) -> None:
        if not self._sent:
            self._emulator.send(np.array([action]))
            self._sent = True

    def _step(self, action: int) -> Step:
        self._send(action)
        observations, rewards, terminated, truncated, info = self._emulator.recv()
        self._sent = False
        lives_before, self.lives = self.lives, int(info["lives"][0])
        continues = not terminated[0] and (self.lives >= lives_before or not self._terminal_life)
        return observations[0], float(rewards[0]), continues, bool(terminated[0] or truncated[0])

    @classmethod
    def step_in_parallel(cls, envs: Sequence[Env], actions: Sequence[int]) -> list[Step]:
        for env, action in zip(envs, actions, strict=True):
            assert isinstance(env, Atari)
            env._send(action)
        return super().step_in_parallel(envs, actions)

    def close(self) -> None:
        self._emulator.close()


@cache
def _reference_scores() -> dict[str, tuple[float, float]]:
    """Random and human returns on the 57 games, as tabulated with the Tandem RL authors' code."""
    lines = resources.files("tandemrl.envs").joinpath("atari57_scores.csv").read_text("utf-8").splitlines()
    return {row["game"]: (float(row["random"]), float(row["human"])) for row in csv.DictReader(lines)}
