"""Stage 5: raw readings become changes and totals."""
