# Scenes to train on: one speaker's utterances in a row, with pauses.
seconds: [4, 4, 4, 12]  # scenes take these lengths in turn
count: 32  # for validation and evaluation; an epoch of training is as long as its corpora
pause_share: 0.5  # of the later utterances follow a pause
opening_pause_share: 0.15  # of the first ones do
late_start_share: 0.5  # of the other scenes start within their first utterance
min_pause_s: 0.3  # lengths are drawn evenly on a logarithmic scale
max_pause_s: 10
level_db: null  # each utterance's RMS in dBFS; null keeps its own
speaker_exponent: 0.5  # a speaker's chance grows with the number of their clips to this power

# In a pause, the face goes to and fro through the frames before the next utterance's speech.
onset_db: 20  # speech starts with the first frame that is within this of the loudest
lips_lead_frames: 6  # the lips start so much earlier
min_idle_frames: 4  # if fewer frames precede that, those that move least are taken
turn_share: 0.1  # of the frames, at which the direction changes
room_tone_db: 30  # the sound of a pause is at least this far below the utterance

corpora: {}  # more of them, such as `name: {share: 0.2, train: FILE, valid: FILE}`
