defaults: [delta, _self_]
label: Told
_told_: a secret
