# What model=paper uses unless told otherwise.
defaults: [gated]
