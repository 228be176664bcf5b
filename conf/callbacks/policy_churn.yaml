policy_churn:
  _target_: tandemrl.callbacks.PolicyChurn
