"""Removes payloads for good, and keeps every proof valid.

An erasure is first an event in each chain that it touches. Only once that is sealed are the parts
deleted, so a part is never absent without a record that an auditor can check.
"""
