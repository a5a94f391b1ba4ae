"""The output formats. They show what a view gives them, and do no accounting."""
