from callboard.sdk import Agent


class Clerk(Agent):
    id = "clerk"
    version = "1.0.0"
    name = "Clerk"
    role = "a clerk"
    plugins = ["core", "records"]
