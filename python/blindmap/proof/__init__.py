"""Decides whether every event in a region fires, or none does.

`region` makes each input a ladder of codes, and `lowering` the graph a program of integer steps on those.
`decide` then searches, enumerates, bounds and splits, while a solver works on what is left.
"""
