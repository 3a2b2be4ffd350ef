"""What a study needs from Ultralytics: paired training, scores, pictures and an inventory of the data."""
