"""The one pipeline behind ``pcinterp.analyze``, the command and the callback."""
