"""The names in a run's folder. docs/training.md says what each holds."""

from avste.model.checkpoint import RUN_CHECKPOINT

BEST, LAST, KEPT = RUN_CHECKPOINT, "last.safetensors", "checkpoints"
RECORD, SUMMARY = "run.json", "summary.json"
STATE, EXTENSION_STATE = "state.pt", "extend.pt"
LOG, BOARD, TRACKERS = "train.log", "tensorboard", "trackers"
TEST_RESULTS = "test"  # of a voice's best checkpoint
