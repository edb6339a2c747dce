"""What runs beside a launch, in processes of its own. It imports little: see `spawner`."""
