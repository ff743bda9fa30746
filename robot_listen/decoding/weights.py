"""The weights of `edits.Features` for each kind of scorer, from `python -m replay.training.hints`.

A feature whose weight is 0 was left out of that fit.
"""

from robot_listen.decoding.edits import Features

# --false-edit-cost 0.35
CTC_WEIGHTS = Features(4.44, 0.22, 0.11, 0.0, -0.97, -0.5, -3.1, 0.11, 0.55, -1.38)
# --asr whisper-base.en --false-edit-cost 0.7
WHISPER_WEIGHTS = Features(1.53, 0.14, 0.0, 1.11, -0.62, -0.12, -2.86, 0.54, 0.48, -1.7)
