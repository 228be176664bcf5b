# Three convolutions (Mnih et al., 2015), then `depth` hidden layers of `width` units.
name: nature
_target_: tandemrl.networks.Nature
width: 512
depth: 1
dueling: false
layer_norm: false
