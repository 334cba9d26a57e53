"""The means by which `diagnose` looks at a pipeline: copies, samples and models of it."""
