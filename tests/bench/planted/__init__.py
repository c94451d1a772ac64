"""PyTorch jobs with planted faults, and their truth, for the accuracy benchmark."""
