"""Making a project, pointing it at data, and keeping it on one release."""
