"""Give it photos that share an object, and it marks that object in each one."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use so that `cosal --help` starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
