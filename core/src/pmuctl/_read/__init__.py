"""Stage 4: batches are read, tick by tick, without waiting on a slow one."""
