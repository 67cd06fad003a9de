# AV-HuBERT Base.
layers: 12
width: 768
heads: 12
ffn_width: 3072
position_kernel: 128
position_groups: 16
video_channels: 64
video_blocks: 2
video_downscale: 1
