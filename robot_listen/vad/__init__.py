"""Voice activity detection (VAD) for each talker: their beam, the detectors and endpointing."""
