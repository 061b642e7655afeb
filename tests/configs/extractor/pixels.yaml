_target_: toys.Pixels
