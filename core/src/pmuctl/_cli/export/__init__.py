"""The two ways in which `pmuctl export` hands its page over."""
