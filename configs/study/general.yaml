# avste study general
title: The general model on speakers that it was not trained on
variants:
  General: {checkpoint: general}
  Without video: {run: General, eval: {video: missing}}
  Frozen face: {run: General, eval: {video: {frozen: {min_fraction: 1}}}}
  Video 120 ms early:
    run: General
    eval: {video: {shifted: {min_frames: 3, max_frames: 3, late_share: 0}}}
  Video 120 ms late:
    run: General
    eval: {video: {shifted: {min_frames: 3, max_frames: 3, late_share: 1}}}
  Half brightness:
    run: General
    eval:
      video: {light: {brightness: [0.5, 0.5], contrast: [1, 1], gamma: [1, 1], shading: 0, max_noise: 0}}
eval: {data: own, examples: 0}
tests:
  strangers:
    variants: [General]
    metrics: [accuracy, stoi, si_sdr]
    eval: &strangers
      data.test: ${data.root}/lrs3_sample/test.jsonl
      conditions.sources: [noise, same_corpus]
  lips:
    variants: [General, Without video]
    metrics: [accuracy]
    eval: {<<: *strangers, draws: 3}
  words:
    kind: wer
    variants: [General]
    eval: {<<: *strangers, conditions.snr_db: [0], whisper: openai/whisper-base}
  calls:
    variants: [General, Without video, Video 120 ms early, Video 120 ms late, Half brightness]
    metrics: [leak, lost]
    eval:
      data: grid_speakers
      scenes: calls
      conditions.clean: false
      conditions.sources: [talkers]
      conditions.snr_db: [5]
      noise.sources.talkers.max_clips: 1
  clean LRS3:
    variants: [General, Frozen face]
    metrics: [kept]
    eval: &lrs3 {data.test: "${data.root}/lrs3_sample/test.jsonl", conditions.sources: []}
  clean phones: &clean
    variants: [General]
    metrics: [kept]
    eval: &phones {data.test: "${data.root}/room_speech/all.jsonl", conditions.sources: []}
  clean LibriSpeech:
    <<: *clean
    eval: &read {data.test: "${data.root}/read_speech/all.jsonl", conditions.sources: []}
  quiet LRS3: {<<: *clean, eval: {<<: *lrs3, audio: &quiet {level: {dbfs: [-55, -55]}}}}
  quiet phones: {<<: *clean, eval: {<<: *phones, audio: *quiet}}
  quiet LibriSpeech: {<<: *clean, eval: {<<: *read, audio: *quiet}}
  rooms:
    <<: *clean
    eval: {<<: *lrs3, audio: {room: {manifest: "${data.root}/rooms/test.jsonl"}}}
