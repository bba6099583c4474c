"""Filter responses, colour and texture: evidence that needs no network."""
