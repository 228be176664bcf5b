# The observation's usual convolutions, `depth` layers of `width`, an LSTM, and a duelling head of `width`.
name: r2d2
_target_: tandemrl.networks.R2D2
width: ${oc.select:suite.sizes.width,512}
depth: 1
memory: ${oc.select:suite.memory,512}  # the LSTM's units
dueling: true
layer_norm: false
