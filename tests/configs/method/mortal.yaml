defaults: [delta, _self_]
label: Mortal
_target_: toys.Mortal
