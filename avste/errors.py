"""Errors that the user can put right. The command line prints them as one line."""


class InputError(ValueError):
    """A file, option or argument cannot be used; the message says why."""


class UnusableClip(InputError):
    """One clip is bad. Jobs over many clips count it under `reason` and go on."""

    clip_id: str | None = None  # set where the job's item, such as a scene, holds several clips

    def __init__(self, reason: str, detail: object) -> None:
        super().__init__(reason, str(detail))
        self.reason = reason

    def __str__(self) -> str:
        return ": ".join(self.args)


class OtherJob(InputError):
    """A folder holds the work of other settings or inputs, or of code that has since changed."""


class Stopped(Exception):
    """A signal ended a job, after its progress was saved."""
