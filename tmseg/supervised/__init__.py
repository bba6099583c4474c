"""Learning classes and objects from masks, on arrays.

`plan` decides how to learn, `fitting` follows that plan, and the result is a `model.Model`, which
`storage` turns into arrays and back. docs/architecture.md shows the way through these modules.

Words that are used throughout:
- A *token* is the backbone's description of one small square of an image.
- The *read-out* is a linear regression from each token to coarse maps of the classes.
- The *head* is a U-Net that sees the pixels, and refines those maps to pixel accuracy.
- The *working copy* is the image at the size at which the head sees it.
- *Strokes* are truth that marks a few lines inside regions, and so shows no border. *Completing*
  them means guessing the class of every other token, to fit the read-out on whole masks.
- *Borders by colour* are placed with no head, by the colours that the classes have nearby.
- An image has its *own bands* if it is no grey or colour picture, as with a satellite's bands or a
  microscope's channels.
"""
