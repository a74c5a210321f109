# Sets the replica count and the memory limit. Either "small" or "large".
size: small
