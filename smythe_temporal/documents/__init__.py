"""A data room: reading its files, searching them, and checking quotes against them.

The names in `__init__.pyi` load on first use, since every run imports this package's `spec`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
