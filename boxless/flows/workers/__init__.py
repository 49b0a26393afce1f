"""Running steps on Prefect workers, which share nothing with the project but a DVC remote."""
