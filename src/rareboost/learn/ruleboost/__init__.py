"""RuleBoost, the default learner: gradient boosting of rules, and distillation to a few."""
