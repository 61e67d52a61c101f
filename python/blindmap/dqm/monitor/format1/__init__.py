"""The default rule of stores in format 1, which scan as they did until they next learn. Nothing here fits."""
