"""The scikit-learn classes: validation and attributes, and no arithmetic."""
