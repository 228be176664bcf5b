# The paper's: one 3x3x3 convolution, then the outputs.
name: minatar
_target_: tandemrl.networks.MinAtar3D
width: 128
depth: 0
dueling: false
layer_norm: false
