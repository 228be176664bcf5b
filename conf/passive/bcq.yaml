# Discrete batch-constrained Q-learning (Fujimoto et al., 2019).
name: bcq
_target_: tandemrl.algorithms.BCQ
threshold: ${oc.select:suite.tuned.threshold,0.3}  # an action's least probability, against the likeliest one's
separate_imitation: ${oc.select:suite.separate_imitation,false}  # with network=mlp, a network of its own
