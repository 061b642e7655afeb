"""A trained model in use: saving and opening it, sampling, classifying and exporting."""
