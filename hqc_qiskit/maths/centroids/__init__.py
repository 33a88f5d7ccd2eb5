"""The mean state of each class: computed from rows, or estimated from shots."""
