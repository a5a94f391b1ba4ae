"""The library: what programs use in place of the commands."""
