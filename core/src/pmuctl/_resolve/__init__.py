"""Stage 2: names become events of PMUs."""
