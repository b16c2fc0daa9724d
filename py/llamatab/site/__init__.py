"""What runs on the host: the command line, the site builder, the server and model packing."""
