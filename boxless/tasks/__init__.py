"""One file per pipeline step: read artifacts, call the layers below, write artifacts."""
