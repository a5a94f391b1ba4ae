"""Expressions: compiling them, and computing them from ticks."""
