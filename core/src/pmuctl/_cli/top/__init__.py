"""The screen of `pmuctl top`."""
