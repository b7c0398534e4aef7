"""The web server: gunicorn, its address and its probes."""
