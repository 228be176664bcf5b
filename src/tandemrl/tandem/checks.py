"""Settings that cannot work together, each with the reason."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from tandemrl.algorithms import MonteCarlo
from tandemrl.errors import ConfigError
from tandemrl.settings import CollectorSettings, DaskSettings, ReplaySettings, TrainerSettings
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.passive import PassiveAgent
from tandemrl.tandem.schedule import Schedule
from tandemrl.utils.optional import require

if TYPE_CHECKING:
    from tandemrl.tandem.pair import ActivePassivePair

_WITHOUT_SEQUENCES = "Use experiment=r2d2, or set replay.sequence_length."
_NOT_WITH_SEQUENCES = {
    "own_data": "the passive agent has no actors of its own",
    "replay_capacity": "both learners' stored memories cover one set of sequences",
    "play_share": "the actors follow one policy",
    "dataset": "a dataset holds no stored memories",
}


def check_pair(
    active: Learner,
    passive: Collection[PassiveAgent],
    replay: ReplaySettings,
    collector: CollectorSettings,
    schedule: Schedule,
) -> None:
    if active.spec.algorithm.active_outputs:
        raise ConfigError(
            f"{active.spec.algorithm!r} learns from the active agent. Use it for a passive one."
        )
    _check_actors([active, *(agent.learner for agent in passive)], replay, collector)
    if sum(agent.settings.play_share > 0 for agent in passive) > 1:
        raise ConfigError("Several passive learners have a play_share. Give each a pair of its own.")
    for agent in passive:
        _check_data(agent, replay, schedule)
        _check_weights(agent, active, forks=schedule.forks)


def check_length(pair: ActivePassivePair, settings: TrainerSettings) -> None:
    """Refuse a fork that the run would not reach, or that would leave nothing to learn from."""
    for row in pair.active.record.rows[1:2]:
        if row["step"] != settings.train_steps:
            raise ConfigError(
                f"trainer.train_steps={settings.train_steps}, but this pair's iterations so far had "
                f"{row['step']} steps. Keep that, and raise trainer.iterations to go on."
            )
    fork, warmup = pair.schedule.fork_iteration, pair.replay_settings.warmup
    if fork is None:
        return
    if fork >= settings.iterations:
        raise ConfigError(
            f"schedule.fork_iteration={fork} is not before trainer.iterations={settings.iterations}, so the "
            "passive agent would never learn. Fork earlier, or run more iterations."
        )
    if not pair.schedule.collects and fork * settings.train_steps < max(1, warmup):
        raise ConfigError(
            f"schedule.fork_iteration={fork} freezes the replay at {fork * settings.train_steps} "
            f"transitions, before learning starts (replay.warmup={warmup}). Fork later, or lower the warm-up."
        )


def _check_actors(
    learners: Collection[Learner], replay: ReplaySettings, collector: CollectorSettings
) -> None:
    if not replay.sequence_length:
        if any(learner.online.memory_size for learner in learners):
            raise ConfigError(f"network=r2d2 has a memory, so it learns from sequences. {_WITHOUT_SEQUENCES}")
        if collector != CollectorSettings():
            typed = "=dask" if isinstance(collector, DaskSettings) else f".actors={collector.actors}"
            raise ConfigError(f"collector{typed} fills a replay of sequences. {_WITHOUT_SEQUENCES}")
        return
    if isinstance(collector, DaskSettings):
        require("dask", wanted_by="collector=dask")
    if replay.warmup < (least := collector.actors * replay.span):
        raise ConfigError(
            f"replay.warmup={replay.warmup} ends before the first sequences do: collector.actors="
            f"{collector.actors} each need {replay.span} steps, with replay.burn_in={replay.burn_in} and "
            f"replay.sequence_length={replay.sequence_length}. Set it to at least {least}, or lower those."
        )
    if any(isinstance(learner.spec.algorithm, MonteCarlo) for learner in learners):
        raise ConfigError(
            "passive=monte_carlo needs whole episodes' returns, which a replay of sequences does not keep. "
            "Use passive=sarsa with a large passive.agent.n_step."
        )


def _check_data(agent: PassiveAgent, replay: ReplaySettings, schedule: Schedule) -> None:
    for key, reason in _NOT_WITH_SEQUENCES.items():
        value = getattr(agent.settings, key)
        if not value or (key == "replay_capacity" and value == replay.capacity):
            continue
        if replay.sequence_length:
            raise ConfigError(f"passive.{key}={value} does not work with sequences: {reason}. Remove it.")
        if replay.priority_exponent and key in ("own_data", "replay_capacity"):
            raise ConfigError(
                f"passive.{key}={value} does not work with replay.priority_exponent="
                f"{replay.priority_exponent}: only the active learner sets priorities, in its own replay. "
                "Remove one."
            )
    if agent.settings.play_share and not schedule.collects:
        raise ConfigError(
            f"passive.play_share={agent.settings.play_share} has no effect, because nothing is played after "
            "this fork. Remove it, or use schedule=fork_fixed_policy."
        )
    if agent.window < replay.batch_size:
        raise ConfigError(
            f"passive.replay_capacity={agent.window} is below replay.batch_size={replay.batch_size}. "
            "Raise the first or lower the second."
        )


def _check_weights(agent: PassiveAgent, active: Learner, *, forks: bool) -> None:
    settings, network = agent.settings, agent.learner.online
    key = "tied_layers" if settings.tied_layers else "frozen_layers"
    fixed = settings.tied_layers or settings.frozen_layers
    if settings.reinit and not forks:
        raise ConfigError(
            "passive.reinit=true has no effect without a fork: the passive learner already starts from "
            "fresh weights. Remove it, or choose a schedule that forks."
        )
    if settings.twin and forks:
        raise ConfigError(
            "passive.twin=true has no effect with a fork, where the passive learner already starts as a "
            "copy of the active one. Remove it."
        )
    if fixed and not network.has_layers:
        raise ConfigError(
            f"passive.{key}={fixed} counts layers, but a network of your own is one piece. Remove it."
        )
    if fixed > len(network.layers):
        raise ConfigError(
            f"passive.{key}={fixed}, but the passive network has {len(network.layers)} layers. "
            f"Set it to at most {len(network.layers)}."
        )
    same = _layers_in_common(agent.learner, active)
    if fixed > same and (settings.tied_layers or (forks and not agent.copies)):
        raise ConfigError(
            f"passive.{key}={fixed}, but the two networks have only their first {same} layers in common. "
            f"Set it to at most {same}, or give both agents the same network and algorithm."
        )
    own, theirs = network.readout, active.online.readout
    grows = network.has_layers and theirs.each in (1, own.each) and not theirs.heads
    meanings = {type(each.spec.algorithm).action_values for each in (agent.learner, active)}
    alike = agent.learner.spec.network == active.spec.network and (own == theirs or grows)
    if agent.copies and not (alike and len(meanings) == 1):
        cause, remedy = (
            ("passive.twin=true", "remove passive.twin")
            if settings.twin
            else ("A schedule that forks", "set passive.reinit=true")
        )
        raise ConfigError(
            f"{cause} copies the active agent's weights, which do not fit the passive network or its "
            f"kind of outputs. Give both agents the same ones, or {remedy}."
        )


def _layers_in_common(a: Learner, b: Learner) -> int:
    count = 0
    for x, y in zip(a.online.layers, b.online.layers, strict=False):
        if type(x) is not type(y) or [p.shape for p in x.parameters()] != [p.shape for p in y.parameters()]:
            break
        count += 1
    return count
