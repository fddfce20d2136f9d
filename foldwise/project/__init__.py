"""Making a project, and pointing it at data."""
