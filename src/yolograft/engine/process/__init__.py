"""What holds for a whole process: its network access, log, fonts, devices and children."""
