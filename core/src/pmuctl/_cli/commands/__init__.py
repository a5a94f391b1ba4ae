"""The built-in commands, a module each."""
