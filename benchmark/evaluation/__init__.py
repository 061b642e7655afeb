"""What is made of a trained method: its metrics, samples, corrected labels and exported weights."""
