"""What `deploy` and `audit` ask about a design's scores: rates and thresholds, and overflows."""
