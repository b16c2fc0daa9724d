"""What runs on the host: the command line, the site builder and the server."""
