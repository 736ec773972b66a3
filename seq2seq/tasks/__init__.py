"""Translation and language modelling. Each task owns its data, defaults, evaluator and carried state."""
