"""Visual words, and LDA and Spatial LDA over them."""
