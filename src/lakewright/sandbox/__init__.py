"""Running code that a model or a stranger wrote, so that it can touch nothing but its inputs."""
