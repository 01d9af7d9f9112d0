"""Running on several processes: the launch, waiting, inference and DeepSpeed."""
