"""The two kinds of recipe for a trigger, under the name by which recipe files import them."""

from blindmap.sources.recipes import Trained, Trigger

__all__ = ["Trained", "Trigger"]
