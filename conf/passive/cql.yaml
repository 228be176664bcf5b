# Conservative Q-learning (Kumar et al., 2020).
name: cql
alpha: ${oc.select:suite.tuned.alpha,1.0}  # weight of the penalty
