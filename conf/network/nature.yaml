# Three convolutions (Mnih et al., 2015), then `depth` hidden layers of `width` units.
name: nature
width: 512
depth: 1
dueling: false
layer_norm: false
