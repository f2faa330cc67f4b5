"""HTJ2K for pydicom. Importing this module makes jphast its first decoding plugin for HTJ2K and JPEG 2000.

>>> import jphast.dicom, numpy as np, pydicom
>>> dataset = pydicom.Dataset()
>>> dataset.set_pixel_data(np.arange(12, dtype=np.int16).reshape(3, 4), "MONOCHROME2", 12)
>>> jphast.dicom.compress(dataset)
>>> dataset.file_meta.TransferSyntaxUID.keyword, int(dataset.pixel_array[2, 3])
('HTJ2KLosslessRPCL', 11)
"""

from . import _plugin
from ._compression import compress

__all__ = ["compress"]

_plugin.register_plugin()
