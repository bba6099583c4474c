"""Units of length, and their spellings. Options need them, so this imports no NumPy."""

# The units of length that tmseg converts between, in metres.
METRES = {"pm": 1e-12, "angstrom": 1e-10, "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2}
METRES |= {"inch": 0.0254, "ft": 0.3048, "m": 1.0, "km": 1e3}
_SPELLINGS = {
    "um": "\u00b5m \u03bcm \\u00b5m micron microns micrometer micrometre micrometers micrometres",
    "nm": "nanometer nanometre nanometers nanometres",
    "mm": "millimeter millimetre millimeters millimetres",
    "m": "meter metre meters metres",
    "angstrom": "\u00e5 \\u00c5 \\u212b",
    "inch": "in inches",
}


def unit_named(text: str) -> str:
    """One spelling for each unit in `METRES`. Any other stays as it is."""
    word = text.strip().lower()
    known = (unit for unit, spellings in _SPELLINGS.items() if word in spellings.split())
    return next(known, text.strip())
