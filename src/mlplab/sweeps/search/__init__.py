"""What a sweep trains next."""
