"""Training recipes. Each joins data, an objective and the train loop into the stages of a run.

`run.run_training` is the entry point, and `registry` lists the recipes.
"""
