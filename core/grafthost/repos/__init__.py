"""Git repos, their manifests and their environments."""
