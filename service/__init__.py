"""The HTTP gateway, its file readers and the command line."""
