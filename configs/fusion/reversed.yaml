# Appendix A: Mimi's tokens are the queries.
name: reversed
options: {}  # `avste parts` lists them
