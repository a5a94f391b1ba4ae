"""Measurement without an end, on devices that come and go: what `top` and `export` share."""
