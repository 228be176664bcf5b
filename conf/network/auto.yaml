# mlp for vectors, nature for images, minatar_2d for small images. null: as that network has it.
name: auto
width: null
depth: null
dueling: false
layer_norm: false
