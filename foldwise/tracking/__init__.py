"""Runs, artifacts and the registry. Only this package imports MLflow."""

from foldwise.environment import library_settings

with library_settings():  # MLflow decides on its telemetry as it is imported
    import mlflow  # noqa: F401
