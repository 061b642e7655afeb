defaults: [delta, _self_]
label: Paced
_target_: toys.Paced
