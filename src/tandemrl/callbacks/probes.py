"""Measurements of a learner, taken after each iteration."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike

from tandemrl.callbacks.base import Callback
from tandemrl.callbacks.view import View
from tandemrl.settings import Decay, Settings
from tandemrl.tandem.diagnostics import compare

Measures = Mapping[str, ArrayLike]


class Probe(Callback, ABC):
    @abstractmethod
    def measure(self, view: View) -> Measures:
        """By column of `results.csv`, a number, or numbers of which the mean is taken."""


class ActionGap(Probe):
    """The best action's value less the second best's (Farahmand, 2011)."""

    def measure(self, view: View) -> Measures:
        return {"action_gap": np.diff(np.sort(view.q)[:, -2:])}


class PolicyChurn(Probe):
    """The share of states whose greedy action one update changes (Schaul et al., 2022)."""

    def measure(self, view: View) -> Measures:
        return {"policy_churn": np.diff(np.vstack([view.greedy, view.later_greedy]), axis=0) != 0}


class FeatureRank(Settings, Probe):
    """How many singular values of the last hidden layer make up `1 - delta` of their sum (Kumar et al.,
    2021).
    """

    delta: Decay = 0.01

    def measure(self, view: View) -> Measures:
        if not view.hidden:
            return {}
        features = view.hidden[-1].flatten(1).double().cpu()
        gram = features @ features.T if len(features) < features.shape[1] else features.T @ features
        if not gram.isfinite().all():
            return {}
        sums = torch.linalg.eigvalsh(gram).clamp(min=0).sqrt().flip(0).cumsum(0)
        return {"feature_rank": int((sums < (1 - self.delta) * sums[-1]).sum() + (sums[-1] > 0))}


class DormantUnits(Settings, Probe):
    """The share of hidden units whose mean activation is at most `threshold` times their layer's (Sokar et
    al., 2023).
    """

    threshold: Decay = 0.025

    def measure(self, view: View) -> Measures:
        means = [layer.abs().mean((0, 1)) for layer in view.hidden]
        return {
            "dormant_units": [
                flag for each in means for flag in (each <= self.threshold * each.mean()).tolist()
            ]
        }


class GreedyInData(Probe):
    """The share of the replay's transitions that took this learner's greedy action."""

    def measure(self, view: View) -> Measures:
        return {} if view.action is None else {"greedy_in_data": view.greedy == view.action}


class Visited(Probe):
    """The diagnostics on the states that the passive agent visits in evaluation. With this one, all other
    probes are taken there too.
    """

    def measure(self, view: View) -> Measures:
        if view.action is not None:
            return {}
        taken = view.q[np.arange(len(view.q)), view.greedy]
        return {"mean_q": taken} | compare(passive=view.values, active=view.active.values)
