"""A callback. What a probe measures goes into results.csv, TensorBoard and the report."""

from tandemrl.callbacks import Probe


class WeightNorm(Probe):
    def __init__(self, order=2):
        self.order = order

    def measure(self, view):
        return {"weight_norm": view.learner.tensors["online"].norm(self.order).item()}
