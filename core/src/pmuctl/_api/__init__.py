"""The types and hooks that plugins are written against."""
