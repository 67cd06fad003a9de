# Appendix A: Mimi's tokens are the queries.
defaults: [gated, _self_]
name: reversed
