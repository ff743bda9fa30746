"""Applies hints to a transcript where the audio supports them: listed phrases and grammars."""
