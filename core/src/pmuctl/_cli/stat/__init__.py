"""The parts of `pmuctl stat`."""
