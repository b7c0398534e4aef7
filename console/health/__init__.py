"""The health figures: their pages, their routes and the Prometheus metrics."""
