"""The public functions that encode arrays."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Unpack

from . import _arrays, _batches, _native
from ._types import Backend, Colour, LabEncoding, Options, Preset, ProgressionOrder, Size


def encode(
    array: Any,
    *,
    channel_axis: int | None = None,
    quality: int | None = None,
    step: float | None = None,
    max_bytes: int | None = None,
    bpp: float | None = None,
    preset: Preset | None = None,
    levels: int | None = None,
    block: Size | None = None,
    tile: Size | None = None,
    precincts: Sequence[Size] | None = None,
    order: ProgressionOrder | None = None,
    plt: bool | None = None,
    tlm: bool | None = None,
    colour_transform: bool | None = None,
    codestream: bool | None = None,
    depth: int | None = None,
    colour: Colour | None = None,
    alpha: bool | None = None,
    premultiplied_alpha: bool = False,
    icc_profile: bytes | None = None,
    exif: bytes | None = None,
    xmp: bytes | None = None,
    geotiff: bytes | None = None,
    lab_encoding: LabEncoding | None = None,
    pixels_per_metre: tuple[float, float] | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> bytes:
    """Encode one image.

    Encoding is lossless unless one of `quality`, `step`, `max_bytes` and `bpp` is given. At most one of them may be.
    Sizes are (width, height). `None` selects the value of `preset`, or else the default.

    Args:
        array: A 2-D or 3-D array in host memory, or on a CUDA device with DLPack or the CUDA array interface.
            Booleans are encoded as uint8. 64-bit values must be exactly representable in 32 bits.
        channel_axis: The channel axis of a 3-D array. It may be omitted if the last axis has at most four entries
            and the first has more.
        quality: 1 to 100, tuned for visual quality, and relative to the bits that the samples use.
        step: The quantisation step as a fraction of the sample range, such as 0.004, tuned for PSNR.
        max_bytes: The maximum size of the output, in bytes.
        bpp: The maximum size of the output, in bits per pixel.
        preset: The settings for an application.
        levels: The number of wavelet decomposition levels.
        block: The code-block size.
        tile: The tile size. By default, the image is one tile.
        precincts: The precinct sizes from the lowest resolution up. The last also applies to all higher resolutions.
        order: The progression order.
        plt: Whether to write packet lengths (PLT marker segments).
        tlm: Whether to write tile-part lengths (TLM marker segments).
        colour_transform: Whether to apply the RCT or ICT to the first three channels.
        codestream: Whether to write a raw codestream instead of a JPH file. A raw codestream has no metadata.
        depth: The bit depth of the samples, if less than that of the dtype. A sample outside its range is an error.
        colour: The colour space or Bayer pattern. By default, one or two channels are grey and three or four sRGB.
        alpha: Whether the last channel is opacity, which is never quantised. By default, it is only for uint8 with
            one channel more than `colour` has.
        premultiplied_alpha: Whether the colour channels have been multiplied by the opacity. Implies `alpha`.
        icc_profile: An ICC profile.
        exif: EXIF data.
        xmp: An XMP packet.
        geotiff: The contents of a GeoJP2 box: a TIFF file of one pixel with GeoTIFF tags.
        lab_encoding: The mapping of samples to L*, a* and b*, for `colour="lab"`.
        pixels_per_metre: The horizontal and vertical resolution.
        threads: The number of CPU threads. By default, one for each core.
        backend: Where to encode. The output does not depend on it.

    Returns:
        The contents of the JPH file, or the raw codestream.

    Raises:
        InvalidArgumentError: An option is invalid or does not suit the image, or a sample exceeds `depth`.
        LimitExceededError: The image cannot be encoded within `max_bytes` or `bpp`.
        GpuError: `backend` or the location of `array` requires a GPU, which cannot be used.
        TypeError: The dtype is not boolean, integer or real floating-point.
    """
    options = _select_options(locals())
    return _native.encode(_arrays.view_input(array, channel_axis), options)


def encode_all(
    arrays: Iterable[Any],
    *,
    channel_axis: int | None = None,
    quality: int | None = None,
    step: float | None = None,
    max_bytes: int | None = None,
    bpp: float | None = None,
    preset: Preset | None = None,
    levels: int | None = None,
    block: Size | None = None,
    tile: Size | None = None,
    precincts: Sequence[Size] | None = None,
    order: ProgressionOrder | None = None,
    plt: bool | None = None,
    tlm: bool | None = None,
    colour_transform: bool | None = None,
    codestream: bool | None = None,
    depth: int | None = None,
    colour: Colour | None = None,
    alpha: bool | None = None,
    premultiplied_alpha: bool = False,
    icc_profile: bytes | None = None,
    exif: bytes | None = None,
    xmp: bytes | None = None,
    geotiff: bytes | None = None,
    lab_encoding: LabEncoding | None = None,
    pixels_per_metre: tuple[float, float] | None = None,
    threads: int | None = None,
    backend: Backend = "auto",
) -> list[bytes]:
    """Encode several images in parallel, such as the slices of a stack.

    The keyword arguments are those of `encode`, and apply to every image.

    Args:
        arrays: The images. Those of a list, a tuple or an array are read in place. Any other iterable may reuse one
            buffer, so its images are copied, up to 64 MiB at a time. It runs on the calling thread while its earlier
            images are encoded, unless `threads` is 1.
        channel_axis: The channel axis of each image, not counting the axis of a stack.

    Returns:
        One encoded file for each image, in order.

    Raises:
        InvalidArgumentError: `arrays` is a single image.
        Error: The subclasses that `encode` raises. An error in encoding an image gives the index of the image.
    """
    options = _select_options(locals())
    _batches.check_is_image_iterable(arrays, channel_axis)
    files: list[bytes] = []
    pending: Future[list[bytes]] | None = None
    # The executor starts its thread only if it gets a batch.
    with ThreadPoolExecutor(max_workers=1) as executor:
        for views, may_overlap in _batches.split_images(arrays, channel_axis):
            if pending:
                files += pending.result()
                pending = None
            if may_overlap and threads != 1:
                pending = executor.submit(_native.encode_batch, views, options, len(files))
            else:
                files += _native.encode_batch(views, options, len(files))

    return files


def encode_planes(planes: Sequence[Any], **options: Unpack[Options]) -> bytes:
    """Encode one image from a plane for each component, such as the Y, Cb and Cr of 4:2:0 video.

    Args:
        planes: 2-D arrays of one dtype, in host memory. The largest width and height are those of the image. Any other
            is that divided by an integer and rounded up. `decode_planes` returns the same arrays.
        options: The keyword arguments of `encode`, except `channel_axis`. If the second and third of three or four
            planes are subsampled, the default `colour` is "sycc".

    Returns:
        The contents of the JPH file, or the raw codestream.

    Raises:
        InvalidArgumentError: The shapes or the dtypes of `planes` do not match.
        Error: The subclasses that `encode` raises.
    """
    view = _arrays.view_planes(planes)
    factors = view.subsampling or []
    has_chroma = len(factors) in (3, 4) and factors[0] == (1, 1) and (1, 1) not in factors[1:3]
    if has_chroma and options.get("colour") is None:
        options["colour"] = "sycc"
    return _native.encode(view, dict(options))


def _select_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the `arguments` that are keys of `Options` and are not `None`."""
    option_names = Options.__optional_keys__
    return {name: value for name, value in arguments.items() if value is not None and name in option_names}
