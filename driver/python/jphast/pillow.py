"""A Pillow plugin for HTJ2K. Importing this module registers it. Pillow's own plugin still opens JPEG 2000 Part 1.

>>> import io, jphast.pillow
>>> from PIL import Image
>>> file = io.BytesIO()
>>> Image.new("RGB", (64, 48), "teal").save(file, "HTJ2K")
>>> Image.open(file).getpixel((0, 0))
(0, 128, 128)
"""

import os
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from . import _sources
from ._arrays import DTYPE_BY_SAMPLE_TYPE
from ._decoding import DecoderSettings, decode_request, info, open_request
from ._encoding import encode
from ._native import DecodeRequest, Error
from ._types import Info, Options, Source

FORMAT = "HTJ2K"
DECODER_NAME = "jphast"
# SOC and SIZ, and the signature box.
SIGNATURES = (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  \r\n\x87\n")
# Pillow keeps the identifier of JPEG's APP1 segment in front of EXIF data.
EXIF_PREFIX = b"Exif\0\0"
METRES_PER_INCH = 0.0254
MODE_BY_COMPONENT_COUNT = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# The modes that can be saved, and the options that describe their samples.
OPTIONS_BY_MODE: dict[str, Options] = {
    "1": {"depth": 1},
    **{mode: {} for mode in ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "I;16N", "F")},
    **{mode: {"premultiplied_alpha": True} for mode in ("La", "RGBa")},
    "CMYK": {"colour": "cmyk"},
    "YCbCr": {"colour": "sycc"},
}
# The data colour space in the header of an ICC profile (ICC.1 7.2.6).
ICC_COLOUR_SPACE_FIELD = slice(16, 20)


class HTJ2KImageFile(ImageFile.ImageFile):
    """An HTJ2K file or codestream. Its pixels are decoded on first use."""

    format = FORMAT
    format_description = "High-throughput JPEG 2000 (ISO 15444-15)"

    def _open(self) -> None:
        assert self.fp is not None
        # A `SyntaxError` makes Pillow try its other plugins.
        try:
            source = _sources.wrap_source(self.fp)
            self._header = info(source)
            if self._header["block_coder"] == "part1":
                raise SyntaxError("not an HTJ2K file")
            self._select_resolution(source, reduce=0)
        except (Error, OSError) as error:
            raise SyntaxError(str(error)) from error
        self.info.update(_convert_metadata(self._header))
        if self._header["codestream"]:
            self.custom_mimetype = "image/jphc"

    def _select_resolution(self, source: Source, reduce: int) -> None:
        # The memory limit applies on loading, since `draft` can still reduce an image that exceeds it.
        request = DecodeRequest(source, DecoderSettings(reduce, max_memory=2**64 - 1, conversion="all"))
        height, width = request.component_shapes[0]
        self._mode = _select_mode(request, self._header)
        self._size = (width, height)
        self._is_reduced = reduce > 0
        self.tile = [ImageFile._Tile(DECODER_NAME, (0, 0, width, height), 0, (reduce,))]

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> tuple[str, tuple[int, int, float, float]] | None:
        """Select the lowest resolution that is at least `size`. `thumbnail` calls this. `mode` has no effect."""
        if not self.tile or self._is_reduced or not size:
            return None
        full_width, full_height = self.size
        max_scale = min(full_width // max(size[0], 1), full_height // max(size[1], 1))
        for reduce in range(min(max_scale.bit_length() - 1, self._header["levels"]), 0, -1):
            try:
                self._select_resolution(_sources.wrap_source(self.fp), reduce)
            except Error:
                # Floats have no reduced resolutions, and a component may have fewer levels than the first.
                continue
            scale = 1 << reduce
            return self.mode, (0, 0, min(full_width / scale, self.width), min(full_height / scale, self.height))
        return None


class HTJ2KDecoder(ImageFile.PyDecoder):
    """Decodes the tile of an `HTJ2KImageFile`."""

    _pulls_fd = True

    def decode(self, buffer: Any) -> tuple[int, int]:
        assert self.fd is not None
        (reduce,) = self.args
        settings = DecoderSettings(reduce, partial=ImageFile.LOAD_TRUNCATED_IMAGES, conversion="all")
        try:
            request = open_request(self.fd, settings)
            samples = decode_request(request)
        except Error as error:
            # Pillow reports every unreadable image as an `OSError`.
            raise OSError(str(error)) from error
        pixels = _convert_samples(samples, request.depths[0], self.mode)
        self.set_as_raw(pixels.data, "1;8" if self.mode == "1" else self.mode)  # type: ignore[arg-type]
        return -1, 0


def _select_mode(request: DecodeRequest, header: Info) -> str:
    component_count = len(request.depths)
    depth = request.depths[0]
    dtype = DTYPE_BY_SAMPLE_TYPE[request.sample_type]
    is_uniform = len(set(request.depths)) == 1 and len(set(request.component_shapes)) == 1
    if component_count == 1 and dtype.kind == "f":
        return "F"
    if component_count == 1 and depth > 8 and (dtype.kind, depth) != ("u", 32):
        return "I;16" if depth <= 16 else "I"
    if component_count not in MODE_BY_COMPONENT_COUNT or depth > 16 or dtype.kind == "f" or not is_uniform:
        raise SyntaxError(f"Pillow has no mode for {dtype} components of depths {request.depths}")
    if (component_count, depth, dtype.kind) == (1, 1, "u"):
        return "1"
    return "CMYK" if header["colour"] == "cmyk" and component_count == 4 else MODE_BY_COMPONENT_COUNT[component_count]


def _convert_samples(samples: NDArray[Any], depth: int, mode: str) -> NDArray[Any]:
    """Return `samples` in the range of `mode`. From 8 bits up, the values are those of Pillow's own plugin."""
    if mode in ("F", "I"):
        return samples.astype(np.float32 if mode == "F" else np.int32, copy=False)
    if samples.dtype.kind == "i":
        samples = samples.view(f"u{samples.itemsize}") + (1 << (depth - 1))
    if mode == "I;16":
        return (samples if depth == 16 else samples << (16 - depth)).astype("<u2", copy=False)
    if depth == 8:
        return samples
    values = np.arange(1 << depth)
    table = np.floor(values / 2 ** (depth - 8) + 0.5) if depth > 8 else np.rint(values * 255 / values[-1])
    scaled: NDArray[np.uint8] = table.clip(max=255).astype(np.uint8)[samples]
    return scaled


def _convert_metadata(header: Info) -> dict[str, Any]:
    """Return the entries for `Image.info`."""
    resolution = header["pixels_per_metre"]
    entries = {
        "icc_profile": header["icc_profile"],
        "exif": header["exif"] and EXIF_PREFIX + header["exif"],
        "xmp": header["xmp"],
        "dpi": resolution and tuple(value * METRES_PER_INCH for value in resolution),
    }
    return {key: value for key, value in entries.items() if value}


def _save(image: Image.Image, file: IO[bytes], filename: str | bytes) -> None:
    parameters = image.encoderinfo
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if image.mode not in OPTIONS_BY_MODE:
        raise OSError(f"cannot write mode {image.mode} as {FORMAT}")
    options: dict[str, Any] = {"codestream": os.fsdecode(filename).lower().endswith(".jhc") or None}
    options |= OPTIONS_BY_MODE[image.mode]
    options |= {name: value for name, value in parameters.items() if name in Options.__optional_keys__}
    if exif := options.pop("exif", None):
        options["exif"] = (exif.tobytes() if isinstance(exif, Image.Exif) else exif).removeprefix(EXIF_PREFIX)
    if dpi := parameters.get("dpi"):
        options["pixels_per_metre"] = tuple(float(value) / METRES_PER_INCH for value in dpi)
    if not options["codestream"] and options.get("preset") != "dicom":
        options.setdefault("icc_profile", _find_valid_profile(image))
    file.write(encode(np.asarray(image), channel_axis=-1, **options))


def _find_valid_profile(image: Image.Image) -> bytes | None:
    """Return the image's ICC profile, unless `convert` has left one that is for another colour space."""
    profile: bytes = image.info.get("icc_profile") or b""
    colour_space = b"CMYK" if image.mode == "CMYK" else b"RGB " if len(image.getbands()) >= 3 else b"GRAY"
    return profile if profile[ICC_COLOUR_SPACE_FIELD] == colour_space else None


def _register_plugin() -> None:
    Image.register_open(FORMAT, HTJ2KImageFile, lambda prefix: prefix.startswith(SIGNATURES))
    # Pillow tries the plugins in this order, and its own JPEG 2000 plugin accepts the same signatures.
    Image.ID.sort(key=lambda name: name != FORMAT)
    Image.register_decoder(DECODER_NAME, HTJ2KDecoder)
    Image.register_save(FORMAT, _save)
    Image.register_extensions(FORMAT, [".jph", ".jhc"])
    Image.register_mime(FORMAT, "image/jph")


_register_plugin()
