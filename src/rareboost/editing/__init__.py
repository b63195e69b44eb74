"""Changes to a trained model's rules, and the refit that follows them."""
