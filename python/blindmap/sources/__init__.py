"""Where a `Design` comes from. `opening.convert` takes any source, and hands it to the module that knows it.

Sources differ in the stages that they supply: `model` for networks and trees, `folder` for written projects,
deployments and exports, and `recipes` for files that describe or train a model.
"""
