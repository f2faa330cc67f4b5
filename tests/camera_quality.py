#!/usr/bin/env python3
"""Compares the camera encoder's PSNR with that of libjpeg 4:2:0 at the same size.

Usage: camera_quality.py JPHAST PLOT.svg IMAGE...

Each image is converted to 8-bit RGB, and its centre is cropped to at most 1920x1080. It needs NumPy, Pillow and
Matplotlib.
"""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

TABLE_RATIOS = [10, 20, 30]
PLOT_RATIOS = [7, 10, 14, 20, 30, 42, 60]
JPEG_QUALITIES = [3, 5, 8, 12, 16, 20, 30, 40, 50, 60, 70, 75, 80, 85, 90, 92, 94, 96, 98, 100]


def load_frame(path: Path) -> Image.Image:
    image = Image.open(path).convert("RGB")
    width = min(image.width, 1920)
    height = min(image.height, 1080)
    x = (image.width - width) // 2
    y = (image.height - height) // 2
    return image.crop((x, y, x + width, y + height))


def measure_psnr(original: Image.Image, decoded: Image.Image) -> float:
    errors = np.asarray(decoded, np.float32) - np.asarray(original, np.float32)
    return float(10 * np.log10(255**2 / np.mean(errors**2)))


def measure_jpeg(frame: Image.Image, sizes: list[int]) -> list[float]:
    """Interpolates the PSNR between qualities, over the logarithm of the size."""
    jpeg_sizes = []
    psnrs = []
    for quality in JPEG_QUALITIES:
        data = io.BytesIO()
        frame.save(data, "JPEG", quality=quality, subsampling="4:2:0")
        jpeg_sizes.append(data.tell())
        psnrs.append(measure_psnr(frame, Image.open(data)))
    return [float(psnr) for psnr in np.interp(np.log(sizes), np.log(jpeg_sizes), psnrs)]


def measure_camera(jphast: str, frame: Image.Image, limit: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        source, encoded, decoded = (f"{directory}/{name}" for name in ["in.ppm", "frame.j2c", "out.ppm"])
        frame.save(source)
        options = ["--preset", "camera", "--bytes", str(limit)]
        subprocess.run([jphast, "encode", source, encoded, *options], check=True, capture_output=True)
        subprocess.run([jphast, "decode", encoded, decoded], check=True, capture_output=True)
        return measure_psnr(frame, Image.open(decoded))


def main() -> None:
    jphast, plot_path, *image_paths = sys.argv[1:]
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for path in map(Path, image_paths):
        frame = load_frame(path)
        limits = [3 * frame.width * frame.height // ratio for ratio in PLOT_RATIOS]
        camera_psnrs = [measure_camera(jphast, frame, limit) for limit in limits]
        jpeg_psnrs = measure_jpeg(frame, limits)
        gains = [camera_psnrs[index] - jpeg_psnrs[index] for index in map(PLOT_RATIOS.index, TABLE_RATIOS)]
        print(f"| {path.stem} | {frame.width}x{frame.height} |", *(f"{gain:+.2f} |" for gain in gains))
        [line] = axes.plot(PLOT_RATIOS, camera_psnrs, label=path.stem)
        axes.plot(PLOT_RATIOS, jpeg_psnrs, "--", color=line.get_color(), linewidth=1)
    axes.set(xscale="log", xlabel="Compression ratio", ylabel="PSNR, dB", title="Camera encoder (solid), JPEG (dashed)")
    axes.minorticks_off()
    axes.set_xticks(PLOT_RATIOS, [f"{ratio}:1" for ratio in PLOT_RATIOS])
    axes.legend()
    figure.savefig(plot_path, metadata={"Date": None})


if __name__ == "__main__":
    main()
