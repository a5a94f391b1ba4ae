"""Samples that carry a snapshot of their group: `pmuctl sample` and `sample()`.

request → opening, group → ring → parse → streams, summary → sampler → output → run, command
"""
