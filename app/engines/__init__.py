"""What the device supports, and the engines besides llama.cpp: web-llm and a server."""
