"""RIPPER, and the seven boosters of Joshi, Kumar and Agarwal that are built on it."""
