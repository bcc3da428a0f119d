"""Runs that nobody waits for: S3 uploads and schedules."""
