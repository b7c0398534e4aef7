"""The functions that an agent calls to have the backend act: `cf.sleep`, `cf.spawn`, `cf.ask`."""
