"""What a pair will do, in words for the start of a run."""

from tandemrl.networks import Architecture, TorchNetwork
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.pair import ActivePassivePair


def describe(pair: ActivePassivePair) -> list[str]:
    space, clip = pair.space, pair.reward_clip
    active, *passive = dict.fromkeys(_network(learner) for learner in pair.everyone)
    rewards = "not clipped" if clip is None else f"clipped to -{clip:g} and {clip:g} for learning"
    return [
        f"Input: {space.describe()}.",
        f"Network: {active}." + "".join(f" Passive: {each}." for each in passive),
        f"Rewards are {rewards}. Episodes are cut after {space.episode_cap:,} steps (env.max_episode_steps).",
        *pair.contract.notes,
    ]


def _network(learner: Learner) -> str:
    recipe, weights = learner.spec.network, sum(shape.numel() for shape in learner.online.shapes)
    if isinstance(recipe, Architecture):
        hidden = f"{recipe.depth} x {recipe.width}" if recipe.depth else "no"
        return f"{recipe.name} with {hidden} hidden dense units, {weights:,} weights"
    maker = recipe.module if isinstance(recipe, TorchNetwork) else type(recipe)
    return f"{getattr(maker, '__name__', maker)}, {weights:,} weights"
