"""`blindmap deploy`: train a recipe's model, write its firmware, compare every stage, and report."""
