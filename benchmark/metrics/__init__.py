"""Scores for generated images, over the features of any extractor."""
