"""Files that `torch.save` wrote. Each class or function that one names becomes a stand-in."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from avste.errors import InputError

TORCH_PROTOCOL = 2  # torch's own safe reader knows the opcodes of no later one
STORAGES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "DoubleStorage": torch.float64,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class Inert:
    """Stands for any class or function that a file names. It keeps state and does nothing."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


def unpickle(path: Path) -> object:
    try:
        with zipfile.ZipFile(path) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(name) as file:
                _, protocol = file.read(2)
                if protocol > TORCH_PROTOCOL:
                    file.seek(0)
                    return _LaterProtocols(file, archive, name.removesuffix(".pkl")).load()
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins: list[Any] = [(_stand_in(), name) for name in names]
        # Mapped, so that the optimiser's state, two thirds of a file, is never read.
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # a damaged pickle can fail in any way
        raise InputError(f"{path} is damaged, or holds more than weights and settings") from error


def _stand_in() -> type:
    return type("Inert", (Inert,), {})


class _LaterProtocols(pickle.Unpickler):
    """It imports nothing. What it hands to the file is made anew, so the file can alter nothing."""

    def __init__(self, file: Any, archive: zipfile.ZipFile, folder: str) -> None:
        super().__init__(file)
        self.archive, self.folder = archive, folder
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in STORAGES:
            return name
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda values, start, size, stride, *_: Tensor.as_strided(
                values, size, stride, start
            )
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "collections" and name in ("OrderedDict", "defaultdict"):
            return type("Mapping", (dict,), {"__init__": lambda *_: None})
        return _stand_in()

    def persistent_load(self, saved: Any) -> Tensor:
        _, kind, key, *_ = saved
        if key not in self.storages:
            data, dtype = bytearray(self.archive.read(f"{self.folder}/{key}")), STORAGES[kind]
            self.storages[key] = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0)
        return self.storages[key]
