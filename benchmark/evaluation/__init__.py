"""What is made of a trained method: its corrected labels, and the page that shows them."""
