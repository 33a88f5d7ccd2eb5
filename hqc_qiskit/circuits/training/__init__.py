"""From training rows to centroids, and on to a measurement that is ready to run."""
