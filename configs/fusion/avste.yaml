# What model=avste uses unless told otherwise: it hears Mimi without cross-attention.
defaults: [none]
