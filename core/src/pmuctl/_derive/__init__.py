"""Stage 6: counts become metrics and verdicts."""
