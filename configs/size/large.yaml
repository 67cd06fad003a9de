# AV-HuBERT Large, as in the paper.
layers: 24
width: 1024
heads: 16
ffn_width: 4096
position_kernel: 128
position_groups: 16
video_channels: 64
video_blocks: 2
video_downscale: 1
