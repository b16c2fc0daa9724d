"""Reading conversation files: llamatab's own, OpenAI, ShareGPT, llama.cpp's web UI and ChatGPT."""
