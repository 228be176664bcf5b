"""Whether each learner has exploded or diverged. Nothing here changes what is learnt."""

import numpy as np

from tandemrl.errors import DivergenceError
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.utils.seeding import derive_seed

# A learner has exploded once a value passes this many times what its rewards allow.
EXPLOSION = 100
_TRANSITIONS, _SEQUENCES = 32, 2


def check_active(pair: ActivePassivePair) -> None:
    """Raise if the active learner's weights are not finite, since there can then be no more data."""
    if not pair.active.tensors["online"].isfinite().all():
        raise DivergenceError(learner="active", step=pair.step, seed=pair.seed, quantity="weights")


def examine(pair: ActivePassivePair, new_steps: int) -> None:
    """Note in each learner's record whether it has exploded or diverged, `new_steps` after the last look."""
    rewards = pair.replay.largest_reward(min(new_steps, pair.replay_settings.capacity))
    pair.active.record.note_reward(rewards)
    if pair.step < max(1, pair.replay_settings.warmup):
        return
    size = _SEQUENCES if pair.sequence_layout else _TRANSITIONS
    uniform = np.random.default_rng(derive_seed(pair.seed, "health", pair.step)).random(size)
    numbers = pair.replay.choose(uniform, pair.replay_settings.capacity)
    batch = pair.make_update().batch(pair.source.gather(pair, numbers, pair.active.spec.horizon, None))
    for name, learner in pair.learners.items():
        record, agent = learner.record, pair.passive.get(name)
        record.note_reward(pair.active.record.largest_reward)
        if agent and agent.collector:
            record.note_reward(agent.collector.replay.largest_reward(min(new_steps, agent.window)))
        if agent and agent.dataset is not None:
            record.note_reward(agent.dataset.largest_reward(agent.dataset.count))
        if not learner.tensors["online"].isfinite().all():
            record.diverge(pair.step)
        if record.diverged_step is None and record.exploded_step is None:
            largest = batch.unscaled(learner.outputs(batch).q).abs().max().item()
            overflowed = not all(tensor.isfinite().all() for tensor in learner.optimizer_state())
            if overflowed or not largest <= EXPLOSION * _allowed(learner):
                record.exploded_step = pair.step


def _allowed(learner: Learner) -> float:
    """The greatest value that its rewards allow. At least 1, which an untrained network may give."""
    discount = learner.spec.discount
    horizon = 1 / (1 - discount) if discount < 1 else learner.space.episode_cap
    return max(1.0, learner.record.largest_reward * horizon)
