# One long stream: a minute of utterances without a pause. training.yaml explains the options.
defaults: [training, _self_]
seconds: [60]
count: 5
pause_share: 0.0
opening_pause_share: 0.0
late_start_share: 0.0
