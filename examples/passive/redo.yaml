name: redo
_target_: redo.ReDo
period: 250
threshold: 0.025
