"""The SmytheRun workflow. All of it is replayed, so it reads no setting, clock or file."""
