# All five probes.
defaults:
  - action_gap
  - policy_churn
  - feature_rank
  - dormant_units
  - greedy_in_data
