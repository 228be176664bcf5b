"""A step after the update: ReDo (Sokar et al., 2023) gives dormant units a fresh start."""

from tandemrl.algorithms import DQN


class ReDo(DQN):
    period: int = 250  # In updates.
    threshold: float = 0.025

    def after_update(self, learner, batch):
        if learner.updates % self.period:
            return
        network, fresh = learner.online, learner.fresh_weights(learner.updates)
        for layer, units in reversed(list(enumerate(network.hidden(batch.observation)))):
            activity = units.abs().mean((0, 1))
            dormant = activity <= self.threshold * activity.mean()
            first, following = network.starts[layer : layer + 2]
            for name, source in (("online", fresh), ("mean", 0 * fresh), ("square", 0 * fresh)):
                views, new = list(network.views(learner.tensors[name])), list(network.views(source))
                for incoming in range(first, following):
                    views[incoming][dormant] = new[incoming][dormant]
                views[following].view(len(views[following]), -1, len(dormant))[..., dormant] = 0
