# `depth` hidden layers of `width` units.
name: mlp
_target_: tandemrl.networks.MLP
width: ${oc.select:suite.sizes.width,512}
depth: ${oc.select:suite.sizes.depth,2}
dueling: false
layer_norm: false
