"""PersonaPlex, in a process of its own: it installs as `moshi` too, and pins an older torch."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from avste.errors import InputError
from avste.io.atomic import replacing


@dataclass(kw_only=True)
class PersonaPlex:
    python: str | None = None  # the interpreter of the environment that holds it
    voice: str = "NATF2.pt"
    prompt: str = "You enjoy having a good conversation."

    def answer(self, prompt: Path, reply: Path, seed: int, gpu: int | None = None) -> None:
        """Through its own offline command, which loads the model anew for each recording.

        That takes the first GPU that it sees, so it is shown only the one with the index `gpu`.
        """
        environment = dict(os.environ)
        if gpu is not None:
            visible = environment.get("CUDA_VISIBLE_DEVICES")
            environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
        with replacing(reply) as partial, tempfile.TemporaryDirectory() as scratch:
            options = {
                "voice-prompt": self.voice,
                "text-prompt": self.prompt,
                "input-wav": prompt.resolve(),
                "output-wav": partial.resolve(),
                "output-text": Path(scratch, "text.json"),
                "seed": seed,
            }
            command = [str(self.python), "-m", "moshi.offline"]
            command += [f"--{name}={value}" for name, value in options.items()]
            done = subprocess.run(
                command, capture_output=True, text=True, check=False, env=environment
            )
            if done.returncode or not partial.exists():
                last_words = (done.stderr.strip() or "no output").splitlines()[-1]
                raise InputError(f"PersonaPlex failed on {prompt}: {last_words}")
