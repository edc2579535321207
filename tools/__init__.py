"""Scripts that keep generated files in step with the code. They are not in the wheel."""
