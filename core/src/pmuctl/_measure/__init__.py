"""Opens events, reads them, and turns the readings into ticks."""
