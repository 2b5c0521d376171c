"""The file of a saved model: its format, and how it is written and read. Nothing in one is ever run."""
