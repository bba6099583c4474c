"""Learning classes and objects from masks, on arrays.

`plan` decides how to learn, `fitting` follows that plan, and the result is a `model.Model`, which
`storage` turns into arrays and back. docs/architecture.md shows the way through these modules.
"""
