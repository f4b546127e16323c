"""`control.reference`: from what some sensors are to read to a motion of the model that a law can follow."""
