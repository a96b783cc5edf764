"""The train loop. It knows no concrete model or data set."""
