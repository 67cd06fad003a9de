"""`avste live` and a Chromium whose camera and microphone are files. The tests use this too."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
from playwright.sync_api import Browser, Page, Playwright

from avste.errors import InputError
from avste.media.video import Image
from avste.rates import FPS


def find_chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def serve(*options: str) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """The page's address and the server's process, once it is ready. A free port is the default."""
    command = [sys.executable, "-m", "avste", "live", "--port=0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            if not (found := re.search(r"https?://\S+", process.stdout.readline())):
                raise InputError("avste live did not start")
            yield found[0], process
        finally:
            process.terminate()


def launch(playwright: Playwright, camera: Path, microphone: Path) -> Browser:
    """It loops over the two files, a .y4m and a .wav."""
    if (chromium := find_chromium()) is None:
        raise InputError("there is no Chromium on PATH")
    options = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera}",
        f"--use-file-for-fake-audio-capture={microphone}",
        "--disable-gpu",
    ]
    return playwright.chromium.launch(executable_path=chromium, args=options)


def new_page(chromium: Browser, allowed: bool = True) -> Page:
    """With `probe.js` in it, and if `allowed`, with the use of camera and microphone."""
    page = chromium.new_page(permissions=["camera", "microphone"] if allowed else [])
    page.add_init_script(path=Path(__file__).with_name("probe.js"))
    return page


def write_camera(path: Path, pictures: Iterable[Image]) -> Path:
    """RGB pictures `[height, width, 3]` at 25 fps, as the .y4m file that Chromium takes."""
    with path.open("wb") as file:
        for picture in pictures:
            height, width = (side // 2 * 2 for side in picture.shape[:2])
            if not file.tell():
                file.write(f"YUV4MPEG2 W{width} H{height} F{FPS}:1 Ip A1:1 C420jpeg\n".encode())
            planes = cv2.cvtColor(picture[:height, :width], cv2.COLOR_RGB2YUV_I420)
            file.write(b"FRAME\n" + planes.tobytes())
    return path
