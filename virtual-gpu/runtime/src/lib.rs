//! A stand-in for NVIDIA's shared runtime, on the public driver API.
