"""Starting, finding, following and steering tasks: pages, routes and sentences."""
