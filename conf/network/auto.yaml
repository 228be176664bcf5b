# mlp for vectors, nature for images, minatar_2d for small images. null: as that network has it.
name: auto
_target_: tandemrl.networks.Auto
width: ${oc.select:suite.sizes.width,null}
depth: ${oc.select:suite.sizes.depth,null}
dueling: false
layer_norm: false
