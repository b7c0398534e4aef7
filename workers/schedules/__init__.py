"""Starts agents at set times: `cron` says when, `managing` is for people, `ticking` does it."""
