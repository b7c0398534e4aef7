"""What all pages and routes share, and the web server that serves them."""
