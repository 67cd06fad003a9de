# Trains on two cores.
layers: 4
width: 192
heads: 4
ffn_width: 768
position_kernel: 16
position_groups: 4
video_channels: 16
video_blocks: 1
video_downscale: 3
