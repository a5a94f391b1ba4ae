"""Stage 3: events become open batches on a target."""
