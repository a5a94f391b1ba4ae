"""How `pmuctl export` writes its page, and the two ways in which it hands it over."""
