"""parakeet_reference.py CHECKPOINT_DIRECTORY INPUT.npz OUTPUT.npz

Writes transformers' features and log probabilities. It needs torch and librosa too, but not robot_listen.
"""

import sys

import numpy as np
import torch
from transformers import ParakeetFeatureExtractor, ParakeetForCTC

checkpoint_directory, input_path, output_path = sys.argv[1:]
extractor = ParakeetFeatureExtractor.from_pretrained(checkpoint_directory)
model = ParakeetForCTC.from_pretrained(checkpoint_directory, dtype=torch.float32).eval()
outputs = {}
for name, samples in np.load(input_path).items():
    inputs = extractor(samples, sampling_rate=16000, return_tensors="pt")
    with torch.inference_mode():
        outputs[f"{name}.log_probs"] = model(**inputs).logits[0].log_softmax(-1).numpy()
    outputs[f"{name}.features"] = inputs["input_features"][0][inputs["attention_mask"][0].bool()].numpy()
np.savez(output_path, **outputs)
