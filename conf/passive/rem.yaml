# Random ensemble mixture (Agarwal et al., 2020).
name: rem
heads: ${oc.select:suite.tuned.heads,200}
