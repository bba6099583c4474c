"""Visual words and the topic models over them."""
