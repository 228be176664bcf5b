"""Play on a GPU: all seeds act in one graph, then their environments step side by side."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from tandemrl.acting.collector import Collector
from tandemrl.execution.cuda.graph import captured
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.sources import OneEnvironment


def _players(pair: ActivePassivePair) -> list[tuple[Collector, Learner]]:
    assert isinstance(pair.source, OneEnvironment)
    return pair.source.players(pair)


class Lockstep:
    """A step costs one transfer of all observations, and one of their action values back.

    `meanwhile` queues work that the device may do while the environments step.
    """

    def __init__(self, pairs: Sequence[ActivePassivePair], meanwhile: Callable[[], None]) -> None:
        self._pairs, self._meanwhile = pairs, meanwhile
        players = [(pair, collector, learner) for pair in pairs for collector, learner in _players(pair)]
        self._collectors = [(pair, collector) for pair, collector, _ in players]
        if not players:
            return
        device = pairs[0].replay.device
        self._arrived = torch.cuda.Event() if device.type == "cuda" else None
        example = torch.from_numpy(np.array([collector.observation for _, collector in self._collectors]))
        self._observations = example.pin_memory() if self._arrived else example
        self._inputs = example.to(device, copy=True)
        rows = zip(players, self._inputs.split(1), strict=True)
        branches = [partial(learner.policy.values, row) for (*_, learner), row in rows]
        self._evaluate = captured(branches, [self._inputs], [], what="the policy")
        self._values = torch.empty(len(players), 1, pairs[0].space.actions, pin_memory=bool(self._arrived))

    def play(self, steps: int) -> None:
        for _ in range(steps):
            if self._collectors:
                self._step()
            for pair in self._pairs:
                pair.step += 1

    def _step(self) -> None:
        explored = [
            collector.explore(pair.epsilon_at(pair.step), collector.replay.count)
            for pair, collector in self._collectors
        ]
        greedy = self._greedy() if None in explored else []
        actions = [greedy[index] if action is None else action for index, action in enumerate(explored)]
        self._meanwhile()
        envs = [collector.env for _, collector in self._collectors]
        outcomes = type(envs[0]).step_in_parallel(envs, actions)
        for (_, collector), action, outcome in zip(self._collectors, actions, outcomes, strict=True):
            collector.record(action, outcome)

    def _greedy(self) -> list[int]:
        np.stack([collector.observation for _, collector in self._collectors], out=self._observations.numpy())
        self._inputs.copy_(self._observations, non_blocking=True)
        self._values.copy_(self._evaluate(), non_blocking=True)
        if self._arrived:
            self._arrived.record()
            self._meanwhile()
            self._arrived.synchronize()
        return self._values.numpy()[:, 0].argmax(-1).tolist()
