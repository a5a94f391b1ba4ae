"""Recordings: runs kept in a file, and taken through the later stages again."""
