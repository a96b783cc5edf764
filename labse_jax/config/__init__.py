"""The settings of a training run, and their gin files. No other package imports gin."""
