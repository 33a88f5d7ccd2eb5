"""Measurements that tell centroids apart."""
