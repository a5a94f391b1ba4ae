"""The live sources of the stream: runs of `stat`, a watch of devices, and a single reading."""
