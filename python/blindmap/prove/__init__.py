"""`blindmap prove`: a design and its requirements, to a report."""
