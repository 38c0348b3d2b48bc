"""The engines that find and start machines. `base.py` says what one has to do."""
