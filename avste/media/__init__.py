"""Reading and writing audio and video, and finding mouths."""
