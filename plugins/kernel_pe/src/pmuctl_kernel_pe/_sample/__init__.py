"""Samples that carry a snapshot of their group: `pmuctl sample` and `sample()`.

request → opening, group → ring → parse → streams, summary → sampler → output → run, command

The sampler also feeds `perf_data`, for `--perf-data`.
"""
