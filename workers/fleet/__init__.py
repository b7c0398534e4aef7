"""What is running: workers, agents, their tools and their backlogs."""
