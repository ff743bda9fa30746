"""Cleans a finished utterance: WPE dereverberation, a mixture model and a GEV beamformer."""
