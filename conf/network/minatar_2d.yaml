# The usual one (Young and Tian, 2019): one 3x3 convolution, then a hidden layer.
name: minatar_2d
_target_: tandemrl.networks.MinAtar2D
width: 128
depth: 1
dueling: false
layer_norm: false
