"""The questions that users ask, one module each, and the statistics and analysis that they share."""
