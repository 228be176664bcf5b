# DQN with passive.agent.reset_period and passive.agent.reset_layers set to these (Nikishin et al., 2022).
name: resets
_target_: tandemrl.algorithms.Resets
period: ${oc.select:suite.tuned.period,50000}  # steps
layers: 0  # the last ones; 0: all
