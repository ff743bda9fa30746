"""The STFT, Hermitian kernels and array geometry, which every stage shares."""
