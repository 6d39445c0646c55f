"""What differs between Linux, Windows and macOS in what is shipped."""
