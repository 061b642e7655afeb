_target_: thumbnails.Thumbnails
