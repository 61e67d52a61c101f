"""Boosted trees and forests, as one more way into the fixed-point graph.

`libraries` reads scikit-learn, XGBoost and conifer into an `ensemble`. `rounding` gives it formats, `logic`
makes its graph, and `project` writes and runs conifer's C++.
"""
