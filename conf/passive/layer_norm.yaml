# DQN with passive.network.layer_norm=true.
name: layer_norm
