"""perf's own file format, as in Linux's tools/perf/Documentation/perf.data-file-format.txt.

fields, build_id → synthetic → tasks, kernel_map → stream, topology → header → file → recorder
"""
