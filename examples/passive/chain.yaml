name: chain
_target_: chain.Chain
weight: 1.0
