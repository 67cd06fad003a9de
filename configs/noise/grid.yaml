# The GRID benchmark. Its same-corpus talkers have the target's voice: only the lips tell them apart.
defaults: [own]
