from callboard.sdk import Agent


class Optician(Agent):
    id = "optician"
    version = "1.0.0"
    plugins = ["core", "optics"]
