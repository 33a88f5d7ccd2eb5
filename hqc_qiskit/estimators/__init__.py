"""Layer 3, the estimators: the scikit-learn contract, validation and saving."""
