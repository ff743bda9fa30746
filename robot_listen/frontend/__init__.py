"""The always-on stages: intake, AEC, channel health, the noise model and the speech mask."""
