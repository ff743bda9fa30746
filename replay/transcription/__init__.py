"""`robot-listen transcribe`: turns a clip's finals into a transcript by speaker."""
