"""Reading data sets as people really have them, without writing to them or running anything in them."""
