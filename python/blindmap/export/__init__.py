"""A design in the form that a firmware or software team takes. `run.export_design` writes each kind."""
