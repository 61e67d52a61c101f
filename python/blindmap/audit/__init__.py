"""Audit a written design: against its other stages, its recorded decisions, and its other versions."""
