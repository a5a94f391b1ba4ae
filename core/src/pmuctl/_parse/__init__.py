"""Stage 1: text becomes syntax trees."""
