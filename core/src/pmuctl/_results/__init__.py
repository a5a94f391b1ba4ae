"""What runs come to: the stream of them, the view of each tick, gates and comparisons."""
