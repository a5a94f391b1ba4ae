"""perf's own file format, as in Linux's tools/perf/Documentation/perf.data-file-format.txt.

build_id, synthetic → tasks, kernel_map → stream → header → file → recorder
"""
