# The calls benchmark: a minute of utterances with long pauses. training.yaml explains the options.
defaults: [training, _self_]
seconds: [60]
count: 8
pause_share: 1.0
opening_pause_share: 0.5
late_start_share: 0.0
min_pause_s: 2
level_db: -26
speaker_exponent: 0.0
