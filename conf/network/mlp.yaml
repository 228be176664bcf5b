# `depth` hidden layers of `width` units.
name: mlp
width: 512
depth: 2
dueling: false
layer_norm: false
