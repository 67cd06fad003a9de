# Section 4.3 of the paper; the batch and clip limits are those of the authors' public config.
epochs: 6
steps: null  # in place of epochs
batch_frames: 4000  # per update, over all processes
max_clip_frames: 500
piece_s: null  # cuts the corpus's longer clips in their pauses

optimizer: adamw  # muon takes the weight matrices, and leaves the rest to AdamW
learning_rate: 1e-4
warmup_steps: 4000
schedule: warmup_decay  # wsd stays at the peak rate, and decays at the end of the run
decay: exponential  # or linear
decay_steps: 35000  # null is the rest of the run, or under wsd its last fifth
start_fraction: 0.01
final_fraction: 0.05
beta1: 0.9
beta2: 0.98
epsilon: 1e-8
weight_decay: 0.0
muon_momentum: 0.95
muon_sides: [16, 2047]  # of the matrices that it takes; the layers over Mimi's tokens are larger
clip_norm: 5.0
full_lookahead_share: 0.5  # with model.any_lookahead, the batches that use the longest
mimi_share: 1.0  # with a mask, the clips that go through Mimi and train the head
freeze_encoder: false
freeze_mask: false
precision: auto  # bf16 where the hardware has it; or fp32, bf16, fp16

valid_every_steps: null  # after each epoch
valid_mixtures: 1
valid_share: 0.0  # with data.valid=null, the training clips that are kept for validation
valid_at_start: false  # true lets the first weights be the best
best_metric: latent_error  # or loss, accuracy, acoustic_accuracy, or loss_ and a term's name
keep_last: 0  # checkpoints for `avste average`, of those at each validation
keep_best: 0

# These may change when a run resumes.
micro_batch_frames: null  # per forward pass; null is the whole batch, or what fits a GPU
recompute: false  # activation checkpointing
compile: null  # on a GPU
pad_shapes: null  # on a GPU; pads batches to a few shapes
workers: null  # none on a CPU, up to 12 on a GPU
save_every_minutes: 10
extendable: true  # keeps the state that a longer run would go on from, if the schedule allows one
audio_samples: 3  # validation clips to hear in TensorBoard
trackers: []  # beside TensorBoard, such as [wandb]
tracker_project: avste
