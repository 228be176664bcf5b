"""Settings whose values, taken together, leave one of them without effect."""

from collections.abc import Iterator

from tandemrl.config.options import ROLES
from tandemrl.config.schema import Config


def idle_keys(config: Config) -> Iterator[tuple[str, str]]:
    """Keys that change nothing in this job, each with the reason and a remedy."""
    epsilon, passive = config.epsilon, config.passive
    if epsilon.start == epsilon.end and epsilon.decay_steps:
        yield "epsilon.decay_steps", f"epsilon starts and ends at {epsilon.end}. Add epsilon.start=1."
    if not config.replay.priority_exponent:
        yield "replay.importance_exponent", "batches are drawn uniformly. Add replay.priority_exponent=0.6."
    if config.collector.actors == 1:
        yield "epsilon.spread", "there is one actor. Use experiment=r2d2, or raise collector.actors."
    for prefix, roles in (("", ROLES), *((f"{role}.", (role,)) for role in ROLES)):
        agents = [config.of_learner(role, "agent") for role in roles]
        if not any(agent["reset_period"] for agent in agents):
            yield f"{prefix}agent.reset_layers", f"nothing is reset. Add {prefix}agent.reset_period."
        if all(agent["tau"] for agent in agents):
            yield f"{prefix}agent.target_period", "agent.tau takes the place of copies. Remove one."
        if all(config.of_learner(role, "optimizer").get("schedule") == "constant" for role in roles):
            for key in ("schedule_steps", "schedule_end"):
                yield (
                    f"{prefix}optimizer.{key}",
                    f"the rate is constant. Add {prefix}optimizer.schedule=linear.",
                )
    network = config.of_learner("passive", "network").get("name")
    if passive.ours("separate_imitation") and (config.env.game or network not in ("auto", "mlp", "custom")):
        yield "passive.separate_imitation", "only network=mlp has a separate imitation network. Remove it."
    double = config.of_learner("passive", "agent")["double"]
    if passive.targets == "active_both" or (passive.targets == "active_values" and double):
        for key in ("target_period", "tau"):
            yield (
                f"passive.agent.{key}",
                f"passive.targets={passive.targets} never reads the passive target network. Remove it.",
            )


def cautions(config: Config) -> Iterator[str]:
    """What is allowed, since a run can be extended or a study needs it, but may not be what was meant."""
    steps, replay, period = config.trainer.total_steps, config.replay, config.agent.update_period
    first_update = -(-max(1, replay.warmup) // period) * period
    fork = config.schedule.fork_iteration
    if first_update > steps:
        yield (
            f"Nothing will be learnt yet: with replay.warmup={replay.warmup} and "
            f"agent.update_period={period}, the first update comes after the run's last step, {steps}."
        )
    elif fork is not None and first_update > fork * config.trainer.train_steps:
        yield f"schedule.fork_iteration={fork} forks an untrained agent. Learning starts at {first_update}."
    learners = (
        config.agent.reset_period,
        config.active.agent.reset_period,
        config.passive.agent.reset_period,
    )
    if (reset := max(each or 0 for each in (*learners, config.passive.ours("period")))) >= steps:
        yield f"Nothing will be reset yet: the period of {reset} steps does not end within the run's {steps}."
    own = config.passive.replay_capacity or replay.capacity
    if own != replay.capacity and min(own, replay.capacity) >= steps:
        yield (
            f"passive.replay_capacity={own} makes no difference yet: both replays hold all {steps} steps. "
            "Lower replay.capacity too, or run longer."
        )
    for prefix, suite in (("ALE/", "atari"), ("MinAtar/", "minatar")):
        if prefix in (config.env.id or ""):
            yield (
                f"env.id={config.env.id} keeps its own sticky actions, and lacks that suite's settings. "
                f"env={suite} follows the paper's protocol."
            )
