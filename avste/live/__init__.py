"""Live use: streams of audio and video, alone or in batches, and the camera."""
