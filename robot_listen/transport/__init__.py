"""Events out and control messages in, over ZeroMQ."""
