# Random ensemble mixture (Agarwal et al., 2020).
name: rem
_target_: tandemrl.algorithms.REM
heads: ${oc.select:suite.tuned.heads,200}
