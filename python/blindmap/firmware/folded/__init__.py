"""The folded engine: one bitstream that runs any small fixed-point graph from a load image.

`FoldedRtl` simulates a network, and `MonitorRtl` a network with its decision. `write_image` only compiles.
The compiler's passes are `adapt`, `steps`, `banks` and `program`; `decision` is the bit-exact model of
the decision logic.
"""

import lazy_loader

# Opening any design needs `Engine`, and should not wait for the compiler.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
