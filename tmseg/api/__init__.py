"""The jobs as one Python call each. Keyword arguments are the commands' flags."""

import logging

# Notes for the user are logged; without this, Python would print the warnings.
logging.getLogger("tmseg").addHandler(logging.NullHandler())
