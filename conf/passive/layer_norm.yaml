# DQN with passive.network.layer_norm=true.
name: layer_norm
_target_: tandemrl.algorithms.LayerNorm
