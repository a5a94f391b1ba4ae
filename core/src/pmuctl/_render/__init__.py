"""Stage 7: results become text."""
