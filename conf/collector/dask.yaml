# The actors play on Dask workers.
name: dask
workers: 2  # the actors are divided among this many
refresh: ${oc.select:suite.refresh,400}  # steps that each actor plays on one set of weights
address: null  # an existing cluster's scheduler; null: start a cluster on this machine
