"""Opening a run that already holds points: what is kept, and what is set aside."""
