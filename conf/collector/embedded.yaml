# The actors play in the learner's process, on its latest weights.
name: embedded
