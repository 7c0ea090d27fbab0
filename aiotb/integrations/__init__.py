"""`SummaryWriter`, and one adapter for each framework. Each adapter is imported on demand."""
