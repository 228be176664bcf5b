# Conservative Q-learning (Kumar et al., 2020).
name: cql
_target_: tandemrl.algorithms.CQL
alpha: ${oc.select:suite.tuned.alpha,1.0}  # weight of the penalty
