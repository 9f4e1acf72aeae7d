"""What the estimators share: checked inputs, labels, the choice of form, the variance."""
