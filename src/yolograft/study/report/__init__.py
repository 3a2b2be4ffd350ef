"""What a finished study leaves for people to read: tables, figures and one page."""
