"""The kinds of model. Nothing outside this package asks which kind it has."""
