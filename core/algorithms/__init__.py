"""One file per algorithm; `registry` lists them."""
