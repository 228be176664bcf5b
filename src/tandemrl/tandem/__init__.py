"""The paper's experiment: an active learner, passive ones, and the update that they share."""
