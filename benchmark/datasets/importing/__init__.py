"""Reading a user's images and label table. It needs no torch, so that planning can use it."""
